"""Furnished rooms from a seed. A circle around the room's centre is kept clear for the camera."""

from dataclasses import replace
from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.simulation.scene import BOX, CYLINDER, ELLIPSOID, SURFACE, Scene
from spec_slam.simulation.textures import colour

CLEAR_RADIUS_M = 1.3
FLOOR = 4
Fields = dict[str, Any]
_DEFAULTS: Fields = {"yaw_cos_sin": (1, 0), "texture_span_m": 1, "wave_length_m": 1}


def furnish(rng: np.random.Generator, atlas: Array, gloss: float, busy: float = 0.7) -> Scene:
    """`gloss` and `busy`, from 0 to 1, are how much of the room shines and how much of it is patterned.

    Geometry and pictures do not depend on `gloss`, so a seed has a matte twin.
    """
    size_m = rng.uniform([5, 5, 2.4], [9, 9, 3.4])
    lamps = [_lamp(rng, size_m) for _ in range(rng.integers(2, 7))]

    def finished(shape: Fields, shine: float, pattern: float) -> Fields:
        return _picture(rng, len(atlas), pattern) | _finish(rng, shine * gloss) | shape

    shell = [finished({}, 0.35, 0.35 * busy) for _ in range(4)]
    shell += [finished({}, 1.0, 0.15 * busy), finished({}, 0.1, 0.0)]
    panels = [finished(_panel(rng, size_m, wall), 0.4, 0.5 + 0.5 * busy) for wall in range(4) for _ in range(4)]
    for panel in panels[:: rng.integers(3, 12)]:
        panel["emission"] = rng.uniform(0.5, 5)  # a window or a screen
    furniture = [finished(shape, 0.8, busy) for _ in range(rng.integers(7, 13)) for shape in _piece(rng, size_m)]
    lights = [[*(lamp["centre_m"] - [0, 0, 0.35]), *lamp["tint"] * rng.uniform(3, 12) / len(lamps)] for lamp in lamps]
    surfaces = surface_table(shell + panels + furniture + lamps)
    return Scene(surfaces, size_m, atlas, np.array(lights), ambient=rng.uniform(0.08, 0.5))


def with_polished_floor(scene: Scene) -> Scene:
    """Matte walls around a slightly uneven floor, in which the room's image outweighs the floor's own grain."""
    surfaces = scene.surfaces.copy()
    surfaces["reflectance"][:FLOOR] = 0
    polish = {"reflectance": 0.18, "roughness": 0.03, "wave_slope": 0.012, "wave_length_m": 1.1, "dry_share": 0}
    for name, value in (polish | {"tint": 0.5, "metal": 0, "texture_contrast": 0.6}).items():
        surfaces[name][FLOOR] = value
    return replace(scene, surfaces=surfaces)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _picture(rng: np.random.Generator, textures: int, pattern: float) -> Fields:
    patterned = rng.random() < pattern
    return {
        "texture": 2 * rng.integers(textures // 2) + (not patterned),
        "texture_span_m": log_uniform(rng, 0.9, 3.5),
        "texture_contrast": min(1.0, rng.uniform(0.5 if patterned else 0.0, 1.6)),
        "tint": colour(rng) ** rng.choice([0.0, 0.5, 2.0]),
    }


def _finish(rng: np.random.Generator, chance: float) -> Fields:
    shiny, metal = rng.random() < chance, rng.random() < 0.3
    low, high = (0.45, 0.95) if metal else (0.03, 0.3)
    return {
        "reflectance": shiny * log_uniform(rng, low, high),
        "metal": metal * rng.random(),
        "roughness": log_uniform(rng, 0.015, 0.4),
        "wave_slope": log_uniform(rng, 0.002, 0.06) * (rng.random() < 0.6),
        "wave_length_m": log_uniform(rng, 0.15, 2.0),
        "dry_share": rng.uniform(0.2, 0.7) * (rng.random() < 0.15),
    }


def _panel(rng: np.random.Generator, size_m: Array, wall: int) -> Fields:
    axis, side = divmod(wall, 2)
    centre_m = rng.uniform([-0.42, -0.42, 0.2], [0.42, 0.42, 0.75]) * size_m
    half_size_m = rng.uniform(0.15, 0.75, 3)
    centre_m[axis], half_size_m[axis] = (side - 0.5) * size_m[axis], rng.uniform(0.005, 0.04)
    return {"centre_m": centre_m, "half_size_m": half_size_m}


def _lamp(rng: np.random.Generator, size_m: Array) -> Fields:
    kind = rng.choice([BOX, BOX, ELLIPSOID, CYLINDER])
    half_size_m = np.full(3, rng.uniform(0.04, 0.15)) if kind == ELLIPSOID else [*rng.uniform(0.05, 0.6, 2), 0.02]
    return {
        "kind": kind,
        "centre_m": rng.uniform([-0.42, -0.42, 0.95], [0.42, 0.42, 1.0]) * size_m,
        "half_size_m": half_size_m,
        "tint": 1 + 0.12 * rng.standard_normal() * np.array([1, 0, -1]),
        "emission": log_uniform(rng, 4, 40),
    }


def _piece(rng: np.random.Generator, size_m: Array) -> list[Fields]:
    """Something on the floor; a box may carry small things."""
    kind = rng.choice([BOX, BOX, BOX, CYLINDER, ELLIPSOID])
    half_m = rng.uniform([0.15, 0.15, 0.15], [0.55, 0.55, 0.6])
    if kind == CYLINDER:
        half_m[1:] = half_m[0], half_m[2] * rng.choice([1, 3])
    bearing, yaw = rng.uniform(0, 2 * np.pi, 2)
    reach_m = CLEAR_RADIUS_M + np.hypot(*half_m[:2]) + rng.random() * (size_m[:2] / 2 - CLEAR_RADIUS_M - 0.5)
    centre_m = np.append(reach_m * [np.cos(bearing), np.sin(bearing)], half_m[2])
    shapes = [{"kind": kind, "centre_m": centre_m, "half_size_m": half_m, "yaw_cos_sin": (np.cos(yaw), np.sin(yaw))}]
    for _ in range(rng.integers(4) if kind == BOX else 0):
        small_m = rng.uniform(0.04, 0.17) * rng.uniform(0.85, 1.15, 3)
        offset_m = np.append(rng.uniform(-0.7, 0.7, 2) * half_m[:2].min(), half_m[2] + small_m[2])
        small_kind = rng.choice([BOX, CYLINDER, ELLIPSOID, ELLIPSOID])
        shapes.append(shapes[0] | {"kind": small_kind, "centre_m": centre_m + offset_m, "half_size_m": small_m})
    return shapes


def surface_table(surfaces: list[Fields]) -> Array:
    table = np.zeros(len(surfaces), SURFACE)
    for row, fields in zip(table, surfaces, strict=True):
        for name, value in (_DEFAULTS | fields).items():
            row[name] = value
    return table
