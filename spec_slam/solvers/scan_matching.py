"""Lays one plan of walls on another: from a guess by ICP, or anywhere by correlation."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.signal import fftconvolve
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, about_z, invert, make_pose
from spec_slam.solvers.wall_plan import CELL_M, WallPlan

_REACHES_M, _NEIGHBOURS, _SHIFTS = (0.8, 0.5, 0.3, 0.2, 0.12, 0.12), 9, 9
_POINT_SIGMA_M = 0.2  # far more than a point's noise, since neighbours share their errors
_FALSE_NORMALS = 0.03  # the share of a plain corridor's information that seems to lie along it
_COARSE_M, _CONFLICT, _PEAKS, _APART_M = 0.2, 2.0, 3, 1.0


class Match(NamedTuple):
    T_map_query: Array
    """A turn about z, and a shift."""
    information: Array
    """Of the turn and the shift, at the centre."""
    agreeing_m: float
    conflicting_m: float
    """Lengths of wall that lie on the other plan's walls, and in its free space."""

    @property
    def score_m(self) -> float:
        return self.agreeing_m - _CONFLICT * self.conflicting_m


def flat_transform(pose: Array, points_m: Array) -> Array:
    return points_m @ pose[:2, :2].T + pose[:2, 3]


def refine(query: WallPlan, known: WallPlan, T_map_query: Array, centre_m: Array, sigmas: Array) -> Match:
    """Point to line. `centre_m` is in the query's frame, and `sigmas` are those of the guess there."""
    tree, information, offsets = KDTree(known.points_m), np.zeros((3, 3)), np.zeros(3)
    for reach_m in _REACHES_M:
        points_m, pivot_m = flat_transform(T_map_query, query.points_m), flat_transform(T_map_query, centre_m)
        distances_m, near = tree.query(points_m, _NEIGHBOURS, distance_upper_bound=reach_m + 0.3)
        paired = (distances_m[:, 0] < reach_m) & np.isfinite(distances_m[:, -1])
        around_m, points_m = known.points_m[near[paired]], points_m[paired]
        spread = ((around_m - around_m.mean(1, keepdims=True)) @ [1, 1j]) ** 2
        normals = np.exp(1j * (np.angle(spread.sum(1)) + np.pi) / 2)
        own_sides = (query.sights[paired] * complex(*T_map_query[:2, 0]) * normals.conj()).real
        same_face = (known.sights[near[paired]] * normals.conj()[:, None]).real * own_sides[:, None] > 0
        face_m = (around_m @ [1, 1j] * same_face).sum(1) / np.maximum(same_face.sum(1), 1)
        errors_m = ((points_m @ [1, 1j] - face_m) * normals.conj()).real
        jacobian = np.column_stack([((points_m - pivot_m) @ [1, -1j] * normals).imag, normals.real, normals.imag])
        straightness = np.abs(spread.sum(1)) / (np.abs(spread).sum(1) + 1e-9)
        weights = same_face.mean(1) * straightness**2 / (1 + (3 * errors_m / reach_m) ** 2) / _POINT_SIGMA_M**2
        raw = jacobian.T * weights @ jacobian
        values, axes = np.linalg.eigh(raw[1:, 1:])
        kept = np.eye(3)
        kept[1:, 1:] = axes * (values > _FALSE_NORMALS * values.sum()) @ axes.T
        information, gradient = kept @ raw @ kept, kept @ (jacobian.T * weights @ errors_m)
        step = -np.linalg.solve(information + np.diag(sigmas**-2), gradient + offsets * sigmas**-2)
        turn, offsets = make_pose(about_z(step[0]), 0), offsets + step
        turn[:2, 3] = pivot_m + step[1:] - turn[:2, :2] @ pivot_m
        T_map_query = turn @ T_map_query
    return _scored(query, known, T_map_query, information)


def slide(query: WallPlan, known: WallPlan, match: Match, sigma_m: float) -> Match:
    """Along a corridor ICP has no grip, but posts and door frames stand in free space unless the shift is right."""
    along = np.append(np.linalg.eigh(match.information[1:, 1:])[1][:, 0], 0)
    shifts_m = np.linspace(-1, 1, _SHIFTS) * min(sigma_m, _REACHES_M[0])
    poses = [make_pose(np.eye(3), shift_m * along) @ match.T_map_query for shift_m in shifts_m]
    matches = [_scored(query, known, pose, match.information) for pose in poses]
    return matches[np.argmin([each.conflicting_m for each in matches] + np.abs(shifts_m))]


def _scored(query: WallPlan, known: WallPlan, T_map_query: Array, information: Array) -> Match:
    points_m = flat_transform(T_map_query, query.points_m)
    agrees = KDTree(known.points_m).query(points_m)[0] < _REACHES_M[-1]
    theirs_m = flat_transform(invert(T_map_query), known.points_m)
    conflicts = _in_the_open(known, points_m) + _in_the_open(query, theirs_m)
    return Match(T_map_query, information, _length_m(points_m[agrees]), conflicts)


def _in_the_open(plan: WallPlan, points_m: Array) -> float:
    hits, passes = plan.votes(points_m)
    return _length_m(points_m[(passes > 2 * hits + 1) & (KDTree(plan.points_m).query(points_m)[0] > _COARSE_M)])


def _length_m(points_m: Array) -> float:
    """Coarse, since a wall's points lie several cells deep."""
    return 4 * CELL_M * len(np.unique(np.floor(points_m / (4 * CELL_M)) @ [1, 1j]))


class Raster:
    """A plan as an image: positive at walls, and negative in free space."""

    def __init__(self, plan: WallPlan, turn: Array | None = None) -> None:
        turn = np.eye(4) if turn is None else turn
        points_m, outlines_m = (
            flat_transform(turn, plan.points_m),
            [flat_transform(turn, each) for each in plan.outlines_m(0.3)],
        )
        every_m = np.vstack([points_m, *outlines_m])
        self.corner_m = every_m.min(0) - _COARSE_M
        self.walls, self.free = np.zeros((2, *(np.ptp(every_m, axis=0) / _COARSE_M + 3).astype(int)[::-1]), np.float32)
        self.walls[tuple(((points_m - self.corner_m) / _COARSE_M).astype(int).T[::-1])] = 1
        for outline_m in outlines_m:
            cv2.fillPoly(self.free, [((outline_m - self.corner_m) / _COARSE_M).astype(np.int32)], 1)
        self.near_walls = cv2.dilate(self.walls, np.ones((3, 3), np.uint8))
        self.free *= 1 - self.near_walls


def proposals(query: WallPlan, known: Raster, directions_rad: list[float]) -> Iterator[tuple[float, Array]]:
    """Scores and T_map_query, for each way to lay the query's main direction along one of the map's."""
    for own_rad in query.directions_rad()[:1]:
        for turn_rad in np.add.outer(directions_rad, np.arange(4) * np.pi / 2).ravel() - own_rad:
            own = Raster(query, turn := make_pose(about_z(turn_rad), 0))
            scores = fftconvolve(known.near_walls - _CONFLICT * known.free, own.walls[::-1, ::-1])
            scores -= _CONFLICT * fftconvolve(known.walls, own.free[::-1, ::-1])
            for _ in range(_PEAKS):
                _, score, _, at = cv2.minMaxLoc(scores)
                shift_m = known.corner_m - own.corner_m + _COARSE_M * (np.array(at) + 1 - own.walls.shape[::-1])
                yield score, make_pose(turn[:3, :3], [*shift_m, 0])
                cv2.circle(scores, at, round(_APART_M / _COARSE_M), -np.inf, -1)
