"""Single points of random materials under random lamps, with cast shadows and light from their neighbours."""

import math

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import Vector, dot, moved, unit, vector
from spec_slam.photometric import lambert
from spec_slam.photometric.reflectance import fresnel, lobe
from spec_slam.runtime.jit import allocating_kernel

_NEIGHBOURS, _HORIZON = 4, 8


def lit_points(count: int, lamps: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Readings, the lights' directions as they are believed to be, and true normals."""
    reach = rng.uniform(0.45, 1.3, (count, 1, 1)) * rng.uniform([0.6, 0.6], 1, (count, 1, 2))
    spots = reach * rng.uniform(-1, 1, (count, lamps, 2)) @ np.linalg.qr(rng.normal(size=(count, 2, 2)))[0]
    lights = lambert.unit(np.dstack([spots + 0.08 * rng.normal(size=(count, 1, 2)), np.ones((count, lamps))]))
    radius, turn = np.sqrt(rng.random(count)) * 0.999, rng.uniform(0, 2 * np.pi, count)
    normals = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), np.sqrt(1 - radius**2)])
    values = _shade(lights, normals, int(rng.integers(1 << 31)))
    level = np.quantile(values, 0.7, axis=1, keepdims=True) + 0.02
    values *= 1 + rng.uniform(0, 0.035, (count, 1)) * rng.normal(size=values.shape)
    values += level * 0.02 * rng.random((count, 1)) ** 3 * rng.normal(size=values.shape)
    values = np.clip(values, 0, level * np.exp(rng.uniform(0.5, 5, (count, 1))))
    believed = lambert.unit(lights + rng.uniform(0, 0.012, (count, 1, 1)) * rng.normal(size=lights.shape))
    return values.astype(np.float32), believed.astype(np.float32), normals.astype(np.float32)


@allocating_kernel
def _sent(normal: Vector, light: Vector, view: Vector, material: Array) -> float:
    """`material` is albedo, how the diffuse part departs from Lambert's in two ways, and two lobes."""
    incidence, facing = dot(normal, light), max(dot(normal, view), 0.0)
    if incidence <= 0:
        return 0.0
    half = unit(moved(light, view, 1.0))
    backward = dot(light, view) - incidence * facing
    rough = 1 + material[1] * backward / (max(incidence, facing) if backward > 0 else 1.0)
    sent = material[0] * incidence * rough * (1 - material[2] * (1 - incidence) ** 3)
    for at in (3, 5):
        shine = material[at] * fresnel(max(dot(half, light), 0.0), 0.05, material[at + 1]) / 0.05
        sent += shine * lobe(dot(normal, half), incidence, facing, material[at + 1])
    return sent


@allocating_kernel
def _jittered(direction: Vector, spread: float) -> Vector:
    return unit(moved(direction, (np.random.randn(), np.random.randn(), np.random.randn()), spread))  # noqa: NPY002


@allocating_kernel
def _shade(lights: Array, normals: Array, seed: int) -> Array:
    np.random.seed(seed)  # noqa: NPY002
    values, view = np.zeros(lights.shape[:2]), (0.0, 0.0, 1.0)
    for point in range(len(normals)):
        chance, normal = np.random.rand(16 + _HORIZON), vector(normals[point])  # noqa: NPY002
        shines = 0.25 * chance[3] ** 2 * (chance[4] > 0.1), 0.2 * chance[6] ** 2 * (chance[7] > 0.4)
        albedo, roughnesses = 0.03 + 0.85 * chance[0], (0.05 + 0.55 * chance[5], 0.35 + 0.45 * chance[8])
        material = np.array(
            [albedo, 0.3 * chance[1] ** 3, 0.7 * chance[2] ** 2, shines[0], roughnesses[0], shines[1], roughnesses[1]]
        )
        # The horizon is the tangent of an elevation in each direction.
        enclosed = chance[9] < 0.6
        horizon = enclosed * np.maximum(chance[16:] - 0.5 * chance[10] - 0.2, 0) * 9 * chance[11]
        parts = (normal, normal) if chance[12] > 0.15 else (_jittered(normal, 0.4 * chance[13]), normal)
        normals[point] = unit(moved(parts[0], parts[1], 1.0))
        for lamp in range(lights.shape[1]):
            light = vector(lights[point, lamp])
            sector = (math.atan2(light[1], light[0]) / (2 * math.pi) + 1 + chance[14]) * _HORIZON
            height = horizon[int(sector) % _HORIZON] * (1 - sector % 1) + horizon[int(sector + 1) % _HORIZON] * (
                sector % 1
            )
            shown = min(max(0.5 + 8 * (light[2] - height * math.hypot(light[0], light[1])), 0.0), 1.0)
            values[point, lamp] = (
                shown * (_sent(parts[0], light, view, material) + _sent(parts[1], light, view, material)) / 2
            )
            values[point, lamp] += 0.03 * chance[15] ** 2 * albedo
        for _ in range(_NEIGHBOURS if enclosed or chance[9] > 0.85 else 0):
            luck = np.random.rand(3)  # noqa: NPY002
            sector = int(np.argmax(horizon + 2 * np.random.rand(_HORIZON)))  # noqa: NPY002
            turn = ((sector + luck[0] - 0.5) / _HORIZON - chance[14]) * 2 * math.pi
            rise = (horizon[sector] + 0.8) * luck[1] - 0.5
            towards = unit((math.cos(turn), math.sin(turn), rise))
            facing = _jittered(unit(moved((0.0, 0.0, 0.7), towards, -1.0)), 0.35)
            gain = 0.45 * luck[2] ** 2 * min(_sent(normal, towards, view, material), 1.5)
            other, back = material.copy(), moved((0.0, 0.0, 0.0), towards, -1.0)
            other[0] = 0.9 * math.sqrt(luck[0] * albedo)
            for lamp in range(lights.shape[1]):
                values[point, lamp] += gain * min(_sent(facing, vector(lights[point, lamp]), back, other), 3.0)
    return values
