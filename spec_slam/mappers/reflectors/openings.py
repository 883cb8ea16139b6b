"""Gaps in the plane of a wall or of a row of posts. Each may be a door, a pane or a mirror."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array
from spec_slam.solvers.wall_plan import WallPlan

REACH_M = 16.0
_NARROWEST_M, _WIDEST_M = 0.4, 4.5
_IN_LINE_M, _CLEAR_M = 0.12, 0.3
_WALL_M = 0.6  # a shorter face is a post, which has no plane of its own


@dataclass(frozen=True)
class Opening:
    """Seen from the room, it runs from left to right."""

    start_m: Array
    end_m: Array
    has_jambs: bool = True
    """False if one end is only a wall that runs on past it, as at a junction of corridors."""

    @cached_property
    def length_m(self) -> float:
        return float(np.linalg.norm(self.end_m - self.start_m))

    @cached_property
    def axes(self) -> Array:
        """Rows: along it, and out into the room."""
        x, y = (self.end_m - self.start_m) / self.length_m
        return np.array([[x, y], [y, -x]])

    def crossing(self, origin_m: Array, rays_m: Array) -> tuple[Array, Array]:
        """Where rays meet its plane: how far along it, and at what share of their length."""
        along_m, out_m = self.axes @ (origin_m[..., :2] - self.start_m).T
        sideways_m, outwards_m = self.axes @ rays_m[:, :2].T
        share = -out_m / (outwards_m + 1e-12)
        return along_m + share * sideways_m, share

    def flipped(self, points_m: Array) -> Array:
        out = self.axes[1]
        return points_m - 2 * np.outer((points_m[:, :2] - self.start_m) @ out, np.append(out, 0))

    def faces(self, points_m: Array, solid_m: Array) -> Array:
        """Which points lie in front of it, within reach, with no wall in between."""
        middle_m = (self.start_m + self.end_m) / 2
        own, walls = ((each[:, :2] - middle_m) @ self.axes.T @ [1, 1j] for each in (points_m, solid_m))
        walls, nearest_m = walls[walls.imag > _CLEAR_M], np.full(181, REACH_M)
        np.minimum.at(nearest_m, np.angle(walls, deg=True).astype(int), np.abs(walls) + _WALL_M)
        return (own.imag > _CLEAR_M) & (np.abs(own) < nearest_m[np.abs(np.angle(own, deg=True)).astype(int)])


def find_openings(plan: WallPlan) -> list[Opening]:
    turns = [direction + quarter * np.pi / 2 for direction in plan.directions_rad() for quarter in range(4)]
    found = [opening for turn in turns for opening in _facing(plan, turn)] if len(plan.points_m) else []
    return [opening for opening in found if not _is_crossed(opening, plan.points_m)]


def _is_crossed(opening: Opening, solid_m: Array) -> bool:
    """By a wall, as is the line from a pillar to its own mirror image."""
    along_m, out_m = opening.axes @ (solid_m - opening.start_m).T
    out_m = out_m[(along_m > _CLEAR_M) & (along_m < opening.length_m - _CLEAR_M)]
    return all((np.abs(out_m - side_m) < _IN_LINE_M / 2).any() for side_m in (-_CLEAR_M / 1.5, _CLEAR_M / 1.5))


def _facing(plan: WallPlan, direction_rad: float) -> Iterator[Opening]:
    axes = Opening(np.zeros(2), np.array([np.cos(direction_rad), np.sin(direction_rad)])).axes
    solid = plan.points_m @ axes.T
    box_m = np.array([_IN_LINE_M, _CLEAR_M - _IN_LINE_M])
    ahead = solid + np.array([0, _CLEAR_M])
    is_face = np.isinf(KDTree(solid / box_m).query(ahead / box_m, p=np.inf, distance_upper_bound=1)[0])
    is_face[is_face] = plan.votes(ahead[is_face] @ axes)[1] > 0
    starts, ends = _runs(solid[is_face], plan.weights[is_face])
    for start, end in zip(starts, ends, strict=True):
        is_wall = end[0] - start[0] > _WALL_M
        if (other := _next(end, starts, 1)) is not None:
            out_m = (end[1] + other[1]) / 2
            yield Opening(np.array([end[0], out_m]) @ axes, np.array([other[0], out_m]) @ axes)
        elif is_wall and (corner := _next(end, solid, 1)) is not None:
            yield Opening(end @ axes, np.array([corner[0], end[1]]) @ axes, False)
        if is_wall and _next(start, ends, -1) is None and (corner := _next(start, solid, -1)) is not None:
            yield Opening(np.array([corner[0], start[1]]) @ axes, start @ axes, False)


def _runs(faces: Array, weights: Array) -> tuple[Array, Array]:
    """The first and last point of each unbroken stretch."""
    pairs = KDTree(faces / [_NARROWEST_M, _IN_LINE_M / 2]).query_pairs(1, p=np.inf, output_type="ndarray")
    count, labels = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(faces),) * 2), directed=False)
    tips, order = np.zeros((2, count, 2)), np.argsort(labels)
    for run, members in enumerate(np.split(order, np.bincount(labels).cumsum())[:count]):
        along, out = faces[members].T
        for side, tip in enumerate((along.min(), along.max())):
            tips[side, run] = tip, np.average(out, weights=weights[members] * (np.abs(along - tip) < _WALL_M))
    return tips[0], tips[1]


def _next(tip: Array, others: Array, sign: int) -> Array | None:
    gaps_m = sign * (others[:, 0] - tip[0])
    in_line = np.flatnonzero(
        (np.abs(others[:, 1] - tip[1]) < _IN_LINE_M) & (gaps_m > _NARROWEST_M) & (gaps_m < _WIDEST_M)
    )
    return others[in_line[gaps_m[in_line].argmin()]] if len(in_line) else None
