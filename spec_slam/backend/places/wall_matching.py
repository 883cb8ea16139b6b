"""Matches the walls along the last stretch against those that earlier segments have mapped."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import Array, invert, moved_covariance, separation, transform
from spec_slam.solvers.scan_matching import Match, Raster, flat_transform, proposals, refine, slide
from spec_slam.solvers.wall_plan import RANGE_M, WallPlan, WallScan
from spec_slam.types.snapshot import DEPTH_NOISE_PER_M

_STRETCH_M, _STRETCH_KEYFRAMES, _SAME_STOREY_M = 10.0, 40, 1.5
_LEAST_POINTS, _LEAST_AGREEING_M, _MOST_CONFLICT, _CONTRADICTING = 20, 3.0, 0.15, 0.5
_FIXED_M = 0.1
_RIVALS, _LEAD, _LEAST_SEARCHED_M, _LEAST_LIKENESS = 6, 1.25, 12.0, 0.35
_SEARCH_SIGMAS = np.array([0.05, 0.3, 0.3])
_UNKNOWN_SIGMAS, _ON_FLOOR_SIGMA = np.array([0.5, 3.0, 3.0]), 0.02


class Walls:
    """Those of some keyframes, in the map frame."""

    def __init__(self, world: Map, rows: Array) -> None:
        ids, self._poses = world.keyframes["id"][rows], world.keyframes["T_map_camera"][rows]
        chosen = np.flatnonzero(np.isin(world.walls["keyframe_id"], ids))
        owners, self._rgb = world.walls["keyframe_id"][chosen], world.walls["rgb"][chosen]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._scans = np.split(world.walls["position_m"][chosen].astype(float), starts)[1:]
        self._poses = self._poses[np.isin(ids, owners)]
        self.plan = WallPlan([WallScan(each, DEPTH_NOISE_PER_M) for each in self._scans], list(self._poses))

    def __bool__(self) -> bool:
        return len(self.plan.points_m) >= _LEAST_POINTS

    @cached_property
    def raster(self) -> Raster:
        return Raster(self.plan)

    def colours(self) -> tuple[Array, Array]:
        """Points, and their two chromaticities, which the light's strength leaves alone."""
        is_hit = np.linalg.norm(np.vstack(self._scans), axis=1) < 1.3 * RANGE_M
        points_m, logs = (
            np.vstack([*map(transform, self._poses, self._scans)])[is_hit, :2],
            np.log(self._rgb[is_hit] + 16.0),
        )
        return points_m, logs[:, ::2] - logs[:, 1:2]


class WallMatcher:
    def __init__(self, world: Map) -> None:
        self._map = world
        self._whole: tuple[bytes, Walls] | None = None

    def near(self, row: int, T_map_query: Array, sigmas: Array) -> Match | None:
        """From a guess of the motion that puts the stretch in its place. None if either side lacks walls."""
        stretch, centre_m = self._stretch(row), self._map.keyframes["T_map_camera"][row, :3, 3]
        known = Walls(self._map, self._earlier(row, transform(T_map_query, centre_m))) if stretch else None
        if not known:
            return None
        match = refine(stretch.plan, known.plan, T_map_query, centre_m[:2], sigmas)
        may_have_slid = match.agreeing_m >= _LEAST_AGREEING_M and not (is_good(match) or is_fixed(match))
        return slide(stretch.plan, known.plan, match, sigmas[1:].max()) if may_have_slid else match

    def anywhere(self, row: int) -> Match | None:
        """Only if one place clearly leads, and its walls have the same colours. Floor plans repeat."""
        stretch, rows = self._stretch(row), self._earlier(row, None)
        if not stretch:
            return None
        key = self._map.keyframes["T_map_camera"][rows].tobytes()
        if self._whole is None or self._whole[0] != key:
            self._whole = key, Walls(self._map, rows)
        if not (whole := self._whole[1]):
            return None
        found = sorted(proposals(stretch.plan, whole.raster, whole.plan.directions_rad()), key=lambda each: -each[0])
        centre_m = self._map.keyframes["T_map_camera"][row, :2, 3]
        matches = [refine(stretch.plan, whole.plan, pose, centre_m, _SEARCH_SIGMAS) for _, pose in found[:_RIVALS]]
        alike = [each for each in matches if is_good(each) and _likeness(stretch, whole, each) > _LEAST_LIKENESS]
        best = max(alike, key=lambda each: each.score_m, default=None)
        if best is None or best.score_m < _LEAST_SEARCHED_M or not is_fixed(best):
            return None
        rivals = [each for each in alike if _differ(each, best, centre_m)]
        return best if all(best.score_m > _LEAD * each.score_m for each in rivals) else None

    def as_loop(self, row: int, match: Match) -> Loop:
        pose = match.T_map_query @ self._map.keyframes["T_map_camera"][row]
        flat = np.linalg.inv(match.information + np.diag(_UNKNOWN_SIGMAS**-2))
        return loop_to(self._map, row, self._earlier(row, None), pose, flat)

    def _stretch(self, row: int) -> Walls:
        keyframes = self._map.keyframes
        rows = np.arange(max(row - _STRETCH_KEYFRAMES, 0), row + 1)[::-1]
        rows = rows[keyframes["segment"][rows] == keyframes["segment"][row]]
        positions_m = keyframes["T_map_camera"][rows, :3, 3]
        travelled_m = np.linalg.norm(np.diff(positions_m, axis=0, prepend=positions_m[:1]), axis=1).cumsum()
        return Walls(self._map, rows[travelled_m < _STRETCH_M][::-1])

    def _earlier(self, row: int, around_m: Array | None) -> Array:
        keyframes = self._map.keyframes
        is_earlier = (keyframes["submap"] == self._map.main_submap()) & (
            np.cumsum(keyframes["segment"] == keyframes["segment"][row]) == 0
        )
        if around_m is not None:
            offsets_m = np.abs(keyframes["T_map_camera"][:, :3, 3] - around_m)
            is_earlier &= (offsets_m < [_STRETCH_M + RANGE_M, _STRETCH_M + RANGE_M, _SAME_STOREY_M]).all(1)
        return np.flatnonzero(is_earlier)


def loop_to(world: Map, row: int, among: Array, T_map_camera: Array, flat_covariance: Array) -> Loop:
    """To the nearest of those keyframes, with no landmarks. The covariance is of a turn about z and a level shift."""
    poses, ids = world.keyframes["T_map_camera"], world.keyframes["id"]
    partner = among[np.linalg.norm((poses[among] - T_map_camera)[:, :3, 3], axis=1).argmin()]
    relative, covariance = invert(poses[partner]) @ T_map_camera, in_camera(T_map_camera, flat_covariance)
    return Loop(int(ids[row]), int(ids[partner]), relative, covariance)


def in_camera(T_map_camera: Array, flat_covariance: Array) -> Array:
    covariance, T_camera_level = _ON_FLOOR_SIGMA**2 * np.eye(6), np.eye(4)
    covariance[2:5, 2:5], T_camera_level[:3, :3] = flat_covariance, T_map_camera[:3, :3].T
    return moved_covariance(T_camera_level, covariance)


def is_good(match: Match, long: bool = False) -> bool:
    """`long` asks for more wall than one side of a room has."""
    return (
        match.agreeing_m >= _LEAST_AGREEING_M * (1 + long) and match.conflicting_m < _MOST_CONFLICT * match.agreeing_m
    )


def is_contradicted(match: Match) -> bool:
    return match.conflicting_m > max(_CONTRADICTING * match.agreeing_m, _LEAST_AGREEING_M / 2)


def is_fixed(match: Match) -> bool:
    """In both directions, as a plain corridor never is."""
    return bool(np.linalg.eigvalsh(match.information[1:, 1:])[0] > _FIXED_M**-2)


def _differ(a: Match, b: Match, centre_m: Array) -> bool:
    ends_m = [flat_transform(each.T_map_query, centre_m) for each in (a, b)]
    return separation(a.T_map_query, b.T_map_query)[0] > 0.1 or bool(np.linalg.norm(ends_m[0] - ends_m[1]) > 0.5)


def _likeness(query: Walls, known: Walls, match: Match) -> float:
    """The correlation of the colours along the walls that both have."""
    (points_m, ours), (known_m, theirs) = query.colours(), known.colours()
    distances_m, near = KDTree(known_m).query(flat_transform(match.T_map_query, points_m), 4)
    paired = distances_m[:, -1] < 0.15
    if paired.sum() < _LEAST_POINTS:
        return 0.0
    ours, theirs = (each - each.mean(0) for each in (ours[paired], theirs[near[paired]].mean(1)))
    return float((ours * theirs).sum() / np.sqrt((ours**2).sum() * (theirs**2).sum() + 1e-9))
