"""The kinds of scene that the network learns from, each with a place to stand and a way to expose."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, make_pose
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.rooms import FLOOR, Fields, furnish, log_uniform, surface_table
from spec_slam.simulation.scene import BOX, CYLINDER, ELLIPSOID, Scene
from spec_slam.simulation.textures import colour


@dataclass(frozen=True)
class Stage:
    scene: Scene
    T_world_camera: Array
    mean_grey: float
    raw_chance: float = 0.05
    """That the camera applies no gamma, as machine-vision cameras do not."""


def random_stage(rng: np.random.Generator, atlas: Array) -> Stage:
    return (_room, _headlamp, _outdoors, _street, _still_life)[rng.choice(5, p=[0.5, 0.11, 0.06, 0.11, 0.22])](
        rng, atlas
    )


def _room(rng: np.random.Generator, atlas: Array) -> Stage:
    scene = furnish(rng, atlas, gloss=rng.choice([0, 0, 0.3, 0.7, 1.0, 1.4]), busy=rng.random())
    return Stage(scene, _viewpoint(scene, rng), rng.uniform(0.22, 0.62))


def _headlamp(rng: np.random.Generator, atlas: Array) -> Stage:
    stage, dimming = _room(rng, atlas), rng.uniform(0.01, 0.5)
    scene = stage.scene
    scene.lights[:, 3:] *= dimming
    scene.surfaces["emission"] *= dimming
    return replace(stage, scene=replace(scene, ambient=scene.ambient * dimming, headlamp_power=rng.uniform(1, 6)))


def _outdoors(rng: np.random.Generator, atlas: Array) -> Stage:
    """The walls become a bright, distant view, which wet ground and glass may mirror."""
    stage = _room(rng, atlas)
    view = stage.scene.surfaces[:WALLS]
    around = np.arange(WALLS) != FLOOR
    view["texture"][around] = rng.integers(len(atlas), size=WALLS - 1)
    view["texture_span_m"][around] = rng.uniform(3, 9, WALLS - 1)
    for name, value in {"texture_contrast": 1, "tint": 1, "reflectance": 0, "emission": rng.uniform(0.5, 4)}.items():
        view[name][around] = value
    return stage


def _street(rng: np.random.Generator, atlas: Array) -> Stage:
    """Asphalt, dry or wet, between buildings and parked cars, under an overcast sky."""
    half_width_m, gloss = rng.uniform(4, 9), float(rng.random() < 0.7)

    def painted(busy: bool, span_m: float) -> Fields:
        texture = 2 * rng.integers(len(atlas) // 2) + (not busy)
        return {"texture": texture, "texture_span_m": span_m, "texture_contrast": 1, "tint": colour(rng) ** 0.5}

    sky = {"tint": [rng.uniform(0.7, 1), 0.95, 1], "emission": log_uniform(rng, 1.5, 5)}
    water = {
        "reflectance": 0.03 * gloss,
        "roughness": log_uniform(rng, 0.03, 0.3),
        "dry_share": rng.uniform(0, 0.6) * rng.integers(2),
    }
    waves = {"wave_slope": log_uniform(rng, 0.003, 0.05), "wave_length_m": log_uniform(rng, 0.05, 0.8)}
    surfaces = [
        *[sky] * FLOOR,
        painted(False, 3) | water | waves | {"tint": rng.uniform(0.2, 0.7), "texture_contrast": 0.6},
        sky,
    ]
    for x_m, side in product(range(0, 48, 8), (-1, 1)):
        height_m, is_glass = rng.uniform(2, 8), rng.random() < 0.15
        block = {
            "centre_m": [x_m, side * (half_width_m + rng.uniform(3, 6)), height_m],
            "half_size_m": [4, 3, height_m],
        }
        surfaces.append(
            painted(True, rng.uniform(4, 12)) | block | {"reflectance": 0.3 * gloss * is_glass, "roughness": 0.02}
        )
        if x_m < 30 and rng.random() < 0.6:
            at_m, paint = (
                [x_m + rng.uniform(2, 5), side * (half_width_m - 1.5)],
                {"kind": ELLIPSOID, "reflectance": 0.06, "roughness": 0.04},
            )
            surfaces.append(
                paint | {"centre_m": [*at_m, 0.55], "half_size_m": [2.2, 0.95, 0.5], "tint": colour(rng) ** 3}
            )
            surfaces.append(paint | {"centre_m": [*at_m, 0.95], "half_size_m": [1.3, 0.75, 0.5], "tint": 0.02})
    scene = Scene(
        surface_table(surfaces), np.array([120.0, 60, 40]), atlas, np.array([[0, 0, 30, 200, 200, 190.0]]), 1.0
    )
    eye_m = np.array([0, rng.uniform(-1.5, 1.5), rng.uniform(0.4, 1.8)])
    return Stage(scene, _pose(eye_m, rng.normal(0, 0.35), rng.normal(0.1, 0.1), rng), rng.uniform(0.3, 0.55))


def _still_life(rng: np.random.Generator, atlas: Array) -> Stage:
    """Things on a table, close up, under a few hard lamps: the highlights of plastic, paint, glaze and skin."""
    dark, gloss = rng.random() < 0.6, rng.uniform(0.2, 1.3)

    def paint(pattern: float) -> dict[str, object]:
        vivid = rng.permutation([rng.uniform(0.4, 1), rng.random() ** 2, 0.25 * rng.random() ** 2])
        return {
            "texture": rng.integers(len(atlas)),
            "texture_span_m": log_uniform(rng, 0.4, 4),
            "texture_contrast": rng.random() * (rng.random() < pattern),
            "tint": vivid if rng.random() < 0.65 else colour(rng),
        }

    backdrop = [paint(0.6) | ({"tint": log_uniform(rng, 0.001, 0.08)} if dark else {}) for _ in range(WALLS)]
    things = []
    for _ in range(rng.integers(3, 16)):
        half_m, yaw = rng.uniform(0.08, 0.28) * rng.uniform(0.6, 1.4, 3), rng.uniform(0, np.pi)
        shape = {
            "kind": rng.choice([BOX, CYLINDER, ELLIPSOID, ELLIPSOID, ELLIPSOID]),
            "centre_m": [*rng.uniform(-0.55, 0.55, 2), half_m[2] + 0.3 * rng.random() ** 3],
            "half_size_m": half_m,
            "yaw_cos_sin": (np.cos(yaw), np.sin(yaw)),
            "reflectance": log_uniform(rng, 0.02, 0.1) * (rng.random() < gloss),
            "roughness": rng.uniform(0.12, 0.55),
            "wave_slope": 0.25 * rng.random() ** 2,
            "wave_length_m": log_uniform(rng, 0.06, 0.6),
        }
        things.append(paint(0.5) | shape)
    eye_m = np.array([-rng.uniform(1.1, 2.0), 0, rng.uniform(0.3, 1.3)])
    places_m = [np.abs(eye_m + rng.standard_normal(3) * [0.6, 0, 0.6]) for _ in range(rng.integers(1, 4))]
    lights = [[-x, rng.normal(0, 0.8), min(z, 2.8), *5 * rng.uniform(0.9, 1.1, 3)] for x, _, z in places_m]
    scene = Scene(
        surface_table(backdrop + things), np.array([8.0, 8, 3]), atlas, np.array(lights), 0.3 * rng.random() ** 2
    )
    pose = _pose(eye_m, 0.0, np.arctan2(eye_m[2] - 0.2, -eye_m[0]), rng)
    return Stage(scene, pose, log_uniform(rng, 0.04, 0.3) if dark else rng.uniform(0.15, 0.55), raw_chance=0.5)


def _viewpoint(scene: Scene, rng: np.random.Generator) -> Array:
    position_m = rng.uniform([-1.1, -1.1, 0.3], [1.1, 1.1, 1.8])
    if rng.random() < 0.6:
        return _pose(position_m, rng.uniform(0, 2 * np.pi), rng.normal(0.25, 0.3), rng)
    surfaces = scene.surfaces[WALLS:]
    things = surfaces[(surfaces["emission"] == 0) & (surfaces["half_size_m"].min(1) > 0.04)]
    thing = things[rng.integers(len(things))]
    position_m[2] = min(thing["centre_m"][2] + rng.uniform(0.1, 1.6), 2.2)
    offset_m = thing["centre_m"] - position_m
    distance_m = float(np.linalg.norm(offset_m))
    position_m += offset_m * max(0.0, 1 - rng.uniform(2.2, 7) * thing["half_size_m"].max() / distance_m)
    return _pose(position_m, np.arctan2(offset_m[1], offset_m[0]), -np.arcsin(offset_m[2] / distance_m), rng)


def _pose(position_m: Array, yaw: float, pitch: float, rng: np.random.Generator) -> Array:
    angles = np.array([yaw, pitch, 0]) + 0.1 * rng.standard_normal(3)
    return make_pose(Rotation.from_euler("ZYX", angles).as_matrix(), position_m) @ T_BODY_OPTICAL
