"""Made-up shapes in metres, for the categories that have few meshes."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import trimesh

from spec_slam.geometry.poses import Array
from spec_slam.training.shapes.meshes import centred
from spec_slam.types.mesh import Mesh

Rng = np.random.Generator


def made_up(category: str, count: int, rng: Rng) -> list[Mesh]:
    makers: dict[str, Callable[[Rng], list[trimesh.Trimesh]]]
    makers = {
        "bottle": _bottle,
        "cup": _cup,
        "bowl": _bowl,
        "sofa": _sofa,
        "table": _table,
        "chair": _chair,
        "car": _car,
    }
    whole = (trimesh.util.concatenate(makers[category](rng)) for _ in range(count * (category in makers)))
    return [centred(mesh.vertices, mesh.faces) for mesh in whole]


def _box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float]) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=np.sort([x, y, z]).T)


def _lathed(radii_m: Array, heights_m: Array) -> trimesh.Trimesh:
    return trimesh.creation.revolve(
        np.column_stack([[0, *radii_m, 0], [heights_m[0], *heights_m, heights_m[-1]]]), sections=32
    )


def _vessel(radii_m: Array, heights_m: Array, wall_m: float) -> trimesh.Trimesh:
    inner_m = np.maximum(radii_m - wall_m, 1e-3), np.maximum(heights_m, wall_m)
    return _lathed(np.append(radii_m, inner_m[0][::-1]), np.append(heights_m, inner_m[1][::-1]))


def _bottle(rng: Rng) -> list[trimesh.Trimesh]:
    rise, (shoulder, slope, neck) = np.linspace(0, 1, 30), rng.uniform([0.5, 0.08, 0.25], [0.8, 0.3, 0.6])
    narrowing = np.sin(np.pi / 2 * np.clip((rise - shoulder) / slope, 0, 1)) ** 2
    waist = 1 - rng.uniform(-0.05, 0.12) * np.exp(-(((rise - 0.35) / 0.15) ** 2))
    return [_lathed(rng.uniform(0.03, 0.045) * waist * (1 - (1 - neck) * narrowing), rng.uniform(0.17, 0.32) * rise)]


def _cup(rng: Rng) -> list[trimesh.Trimesh]:
    rise, (radius_m, height_m, foot) = np.linspace(0, 1, 10), rng.uniform([0.035, 0.07, 0.6], [0.048, 0.13, 1.1])
    parts = [_vessel(radius_m * (1 - max(1 - foot, 0) * (1 - rise) ** rng.uniform(1, 3)), height_m * rise, 0.004)]
    if rng.random() < 0.55:
        handle = trimesh.creation.torus(height_m * rng.uniform(0.24, 0.34), 0.005, 24, 6)
        x, y, z = handle.vertices.T
        handle.vertices = np.column_stack([0.95 * radius_m + np.maximum(x, 0), z, 0.55 * height_m + y])
        parts.append(handle)
    return parts


def _bowl(rng: Rng) -> list[trimesh.Trimesh]:
    rise, (radius_m, depth, foot) = np.linspace(0, 1, 14), rng.uniform([0.06, 0.45, 0.3], [0.13, 1.0, 0.7])
    return [_vessel(radius_m * (1 - (1 - foot) * (1 - rise) ** rng.uniform(1, 4)), radius_m * depth * rise, 0.006)]


def _legs(rng: Rng, x_m: float, y_m: float, top_m: float, most_m: float) -> list[trimesh.Trimesh]:
    leg_m, inset_m = rng.uniform(0.025, most_m), rng.uniform(0, most_m)
    x_m, y_m = x_m - inset_m, y_m - inset_m
    return [
        _box((x * x_m, x * (x_m - leg_m)), (y * y_m, y * (y_m - leg_m)), (0, top_m)) for x in (-1, 1) for y in (-1, 1)
    ]


def _seat(rng: Rng, x_m: float, y_m: float, padding_m: float, back_m: float, arm_m: float) -> list[trimesh.Trimesh]:
    seat_m, top_m, arms_m = rng.uniform([0.4, 0.72, 0.55], [0.48, 1.0, 0.7])
    gap_m = rng.uniform(0, 0.25) * (back_m < 0.1)
    parts = [_box((-x_m, x_m), (-y_m, y_m), (seat_m - padding_m, seat_m)), *_legs(rng, x_m, y_m, seat_m, 0.05)]
    parts.append(_box((-x_m, x_m), (y_m - back_m, y_m), (seat_m + gap_m, top_m)))
    for side in (-x_m, x_m):
        parts.append(_box((side, side - np.sign(side) * 0.03), (y_m - 0.03, y_m), (seat_m, top_m)))
        parts += [_box((side, side - np.sign(side) * arm_m), (-y_m, y_m), (seat_m, arms_m))] if arm_m else []
    return parts


def _sofa(rng: Rng) -> list[trimesh.Trimesh]:
    x_m, y_m, padding_m, back_m, arm_m = rng.uniform([0.7, 0.38, 0.22, 0.15, 0.08], [1.25, 0.5, 0.39, 0.35, 0.28])
    return _seat(rng, x_m, y_m, padding_m, back_m, arm_m * (rng.random() < 0.85))


def _tube(radius_m: float, *corners_m: tuple[float, float, float]) -> list[trimesh.Trimesh]:
    return [trimesh.creation.cylinder(radius_m, segment=ends, sections=6) for ends in pairwise(corners_m)]


def _chair(rng: Rng) -> list[trimesh.Trimesh]:
    """A wooden one, an armchair, or a shell on tubes: four legs, a sledge, a cantilever or a swivel."""
    x_m, y_m, padding_m, back_m = rng.uniform([0.2, 0.2, 0.025, 0.025], [0.27, 0.27, 0.1, 0.06])
    if (kind := rng.integers(7)) < 2:
        return _seat(rng, x_m, y_m, padding_m, back_m, 0)
    if kind == 2:
        return _seat(rng, 1.6 * x_m, 1.6 * y_m, *rng.uniform([0.2, 0.12, 0.08], [0.35, 0.22, 0.16]))
    seat_m, top_m, lean_m, gap_m, tube_m, splay = rng.uniform(
        [0.42, 0.76, 0, 0, 0.01, 1], [0.5, 1, 0.1, 0.18, 0.016, 1.2]
    )
    back = _box((-x_m, x_m), (y_m - back_m, y_m), (seat_m + gap_m, top_m))
    back.vertices[:, 1] += lean_m * (back.vertices[:, 2] - seat_m) / (top_m - seat_m)
    parts, has_arms = [back, _box((-x_m, x_m), (-y_m, y_m), (seat_m - padding_m, seat_m))], rng.random() < 0.3
    for x in (-x_m, x_m):
        front, rear = ((x, y, seat_m - 0.02) for y in (-0.9 * y_m, 0.9 * y_m))
        toe, heel = ((splay * x, splay * y, tube_m) for y in (-y_m, y_m))
        parts += _tube(tube_m, rear, (x, y_m + lean_m, top_m))
        parts += _tube(1.5 * tube_m, front, (x, -0.7 * y_m, seat_m + 0.2), (x, y_m, seat_m + 0.2)) if has_arms else []
        runs: dict[int, list[tuple[tuple[float, float, float], ...]]] = {
            3: [(front, toe), (rear, heel)],
            4: [(front, toe, heel, rear)],
            5: [(front, toe, heel, (0, heel[1], heel[2]))],
        }
        parts += [part for run in runs.get(int(kind), ()) for part in _tube(tube_m, *run)]
    for angle in np.arange(5 * (kind == 6)) * 2 * np.pi / 5:
        parts += _tube(0.025, (0, 0, seat_m - 0.02), (0, 0, 0.12), (0.3 * np.sin(angle), 0.3 * np.cos(angle), 0.03))
    return parts


def _table(rng: Rng) -> list[trimesh.Trimesh]:
    """Oblong on legs or on panels; or round, on a column or on legs."""
    x_m, y_m, top_m, board_m = rng.uniform([0.45, 0.3, 0.5, 0.02], [1.4, 0.55, 0.8, 0.08])
    board, kind = _box((-x_m, x_m), (-y_m, y_m), (top_m - board_m, top_m)), rng.integers(7)
    if kind < 3:
        return [board, *_legs(rng, x_m, y_m, top_m, 0.1)]
    if kind == 3:
        inset, width = rng.uniform(0.65, 1, 2)
        return [
            board,
            *(
                _box((x, x - np.sign(x) * 0.04), (-width * y_m, width * y_m), (0, top_m))
                for x in (-inset * x_m, inset * x_m)
            ),
        ]
    if kind == 4:
        disc = _lathed(np.full(2, y_m), np.array([top_m - board_m, top_m]))
        return [disc, *_legs(rng, 0.7 * y_m, 0.7 * y_m, top_m, 0.05)]
    radii_m = np.repeat([y_m * rng.uniform(0.4, 0.7), rng.uniform(0.03, 0.07), y_m], 2)
    return [_lathed(radii_m, np.array([0, 0.03, 0.04, top_m - 0.04, top_m - 0.035, top_m]))]


def _car(rng: Rng) -> list[trimesh.Trimesh]:
    y_m, x_m, waist_m, roof_m, bonnet, boot = rng.uniform(
        [1.8, 0.82, 0.8, 1.35, 0.3, 0.0], [2.4, 0.95, 1.05, 1.85, 0.6, 0.4]
    )
    rings = [(0.22, -0.97, 0.97, 0.97), (0.55, -1, 1, 1), (waist_m, -0.9, 0.97, 0.98)]
    cabin = [(waist_m, bonnet - 1, 0.97 - boot, 0.95), (roof_m, bonnet - 0.7, 0.8 - 1.3 * boot, 0.72)]
    parts = []
    for stack in (rings, cabin):
        corners = [
            (side * width * x_m, end * y_m, z_m) for z_m, *ends, width in stack for end in ends for side in (-1, 1)
        ]
        parts.append(trimesh.convex.convex_hull(np.array(corners)))
    for side, end in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        axle = [(side * share * x_m, 0.6 * end * y_m, 0.33) for share in (0.72, 1)]
        parts.append(trimesh.creation.cylinder(0.33, segment=axle, sections=16))
    return parts
