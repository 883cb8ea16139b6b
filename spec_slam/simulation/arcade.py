"""A robot drives along an arcade: shop windows and an open door on its left, a mirror on its right, and people."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, from_twist
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording
from spec_slam.simulation.rooms import Fields, surface_table
from spec_slam.simulation.scene import CYLINDER, ELLIPSOID, Scene
from spec_slam.simulation.textures import colour, make_atlas

# In the world frame, the aisle runs along x between these two planes.
WALL_Y_M, FRONT_Y_M = -2.0, 1.0
PANES_X_M, DOOR_X_M, MIRROR_X_M = ((-5.0, -3.2), (-3.2, -1.4), (0.0, 1.8), (1.8, 3.6)), (-1.4, 0.0), (-2.5, 0.0)
MOUNTING = from_twist(np.array([0, 0.08, 0, 0.15, 0, 0.7])) @ T_BODY_OPTICAL
_SIZE_M = np.array([22.0, 9.0, 2.9])
_LANE_Y_M, _START_X_M, _SPEED_M_S, _RATE_HZ = -0.5, -9.5, 0.9, 10.0
_TEXTURES = 16


@dataclass(frozen=True)
class Drive(Walk):
    def pose(self, time_s: float) -> Array:
        position = [_START_X_M + _SPEED_M_S * time_s, _LANE_Y_M + 0.15 * np.cos(0.8 * time_s), 0]
        heading = from_twist(np.eye(6)[2] * -0.12 / _SPEED_M_S * np.sin(0.8 * time_s))
        return from_twist(np.array([0, 0, 0, *position])) @ heading @ MOUNTING


def arcade_recording(seed: int = 1) -> SimulatedRecording:
    camera = Camera(480, 270, 270.0, 270.0, 239.5, 134.5)
    return SimulatedRecording(arcade(seed), Drive(seed), 190, _RATE_HZ, camera, "the arcade", T_base_camera=MOUNTING)


def arcade(seed: int) -> Scene:
    rng = np.random.default_rng(seed)
    atlas, (end_m, side_m, top_m) = make_atlas(rng, _TEXTURES), _SIZE_M / [2, 2, 1]
    atlas[1] = atlas[1].mean(-1, keepdims=True)
    plaster = {"texture": 1, "texture_contrast": 0.3, "texture_span_m": 3, "tint": (1.0, 0.93, 0.82)}
    floor = plaster | {"texture_contrast": 0.5, "tint": (0.55, 0.42, 0.33), "reflectance": 0.04, "roughness": 0.06}
    (first_m, _), (_, last_m) = PANES_X_M[0], PANES_X_M[-1]

    def picture(**fields: Any) -> Fields:
        return {
            "texture": 2 * rng.integers(_TEXTURES // 2),
            "texture_contrast": 1,
            "texture_span_m": 2.2,
            "tint": 1,
        } | fields

    walls = [
        _box((-end_m, end_m), (-side_m, WALL_Y_M), (0, top_m)) | plaster,
        *(_box(x_m, (FRONT_Y_M, side_m), (0, top_m)) | plaster for x_m in ((-end_m, first_m), (last_m, end_m))),
        _box((first_m, last_m), (FRONT_Y_M, FRONT_Y_M + 0.1), (2.4, top_m)) | picture(emission=0.3),
        _box(MIRROR_X_M, (WALL_Y_M, WALL_Y_M + 0.01), (0.03, 2.3)) | {"reflectance": 0.9, "roughness": 0.015},
        *(
            _box((x_m - 0.05, x_m + 0.05), (FRONT_Y_M, FRONT_Y_M + 0.08), (0, 2.4)) | {"tint": 0.08}
            for x_m in np.unique(PANES_X_M)[1:-1]
        ),
    ]
    hung = [(x_m, WALL_Y_M) for x_m in (-8, -6.2, -4.4, 0.6, 2.3, 4, 5.8, 7.5, 9.2)]
    hung += [(x_m, FRONT_Y_M) for x_m in (-8.3, -6.6, 4.2, 6, 7.8, 9.4)]
    posters = [_box((x_m, x_m + 1.1), (y_m - 0.02, y_m + 0.02), (0.5, 2.0)) | picture() for x_m, y_m in hung]
    posters.append(_box((end_m - 0.02, end_m), (-1.6, 0.6), (0.5, 2.2)) | picture())
    displays = [
        _box((x_m, x_m + 0.7), (2.3, 3.0), (0, rng.uniform(0.7, 1.4))) | picture(tint=colour(rng) ** 0.5)
        for x_m in (-4.2, -2.4, 0.8, 2.5)
    ]
    lamps_m = np.array([(x_m, _LANE_Y_M, top_m - 0.03) for x_m in np.arange(-8.5, 11, 3.4)])
    lamps = [{"centre_m": at_m, "half_size_m": (0.3, 0.2, 0.03), "tint": 1, "emission": 60} for at_m in lamps_m]
    lights = np.array([[*(at_m - [0, 0, 0.5]), 1.5, 1.45, 1.3] for at_m in [*lamps_m, np.array([-1, 2.6, 2.8])]])
    glass = {"reflectance": 0.08, "roughness": 0.015}
    panes = [_box(x_m, (FRONT_Y_M + 0.03, FRONT_Y_M + 0.04), (0, 2.4)) | glass for x_m in PANES_X_M]
    people = [*_person(6.0, 0.4, picture(tint=(0.9, 0.3, 0.2))), *_person(-7.0, -1.4, picture(tint=(0.2, 0.4, 0.9)))]
    shell = [*[plaster] * 4, floor, plaster | {"tint": 1}]
    return Scene(
        surface_table(shell + walls + posters + displays + lamps),
        _SIZE_M,
        atlas,
        lights,
        ambient=0.45,
        panes=surface_table(panes),
        people=surface_table(people),
        velocities_m_s=np.repeat([[-1.0, 0, 0], [1.05, 0, 0]], 2, axis=0),
    )


def _box(*spans_m: tuple[float, float]) -> Fields:
    return {"centre_m": np.mean(spans_m, 1), "half_size_m": np.ptp(spans_m, 1) / 2}


def _person(x_m: float, y_m: float, clothes: Fields) -> list[Fields]:
    body = {"kind": CYLINDER, "centre_m": (x_m, y_m, 0.74), "half_size_m": (0.15, 0.22, 0.74), "texture_contrast": 0.2}
    head = {"kind": ELLIPSOID, "centre_m": (x_m, y_m, 1.6), "half_size_m": (0.1, 0.09, 0.12), "tint": (0.9, 0.6, 0.45)}
    return [clothes | body, head]
