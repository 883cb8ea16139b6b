"""Finding a camera among landmarks from ORB descriptors alone, with no guess of its pose."""

from dataclasses import dataclass
from typing import Any

import cv2
import numba
import numpy as np
from numba.extending import intrinsic
from scipy.spatial.distance import cdist

from spec_slam.geometry.camera import points_at
from spec_slam.geometry.lenses import MIN_DEPTH_M
from spec_slam.geometry.poses import Array, from_twist, invert, transform
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.solvers.pose import solve_pose
from spec_slam.solvers.residuals import squared_lengths

MAX_HAMMING = 64
_RATIO = 0.85
_MIN_MATCHES = 6
_ROUNDS, _WIDENING = 3, 9.0
_INLIER_CHI2, _SEARCH_CHI2 = 9.0, 16.0


@dataclass(frozen=True)
class Location:
    T_world_camera: Array
    covariance: Array
    features: Array
    """Indices of the inliers, each beside its landmark's."""
    landmarks: Array
    depth_agreement: float
    """Of the inliers that have a depth reading, the share whose reading fits."""


def locate(features: Array, descriptors: Array, positions_m: Array) -> Location | None:
    """A few distinctive matches propose a pose; then every landmark is sought where that pose projects it."""
    observations = features["observation"]
    queries, candidates = np.ascontiguousarray(features["descriptor"]), np.ascontiguousarray(descriptors)
    feature_rows, landmark_rows = match(queries, candidates)
    pose = (
        _propose(observations[feature_rows], positions_m[landmark_rows]) if len(feature_rows) >= _MIN_MATCHES else None
    )
    best = None if pose is None else _by_projection(features, candidates, positions_m, pose)
    # A few matches in one corner leave the pose loose. Each round reaches further from there.
    for _ in range(_ROUNDS if best else 0):
        assert best is not None
        wider = _by_projection(features, candidates, positions_m, best.T_world_camera, _WIDENING)
        again = wider and _by_projection(features, candidates, positions_m, wider.T_world_camera)
        if not again or len(again.features) <= len(best.features):
            break
        best = again
    return best


def _by_projection(
    features: Array, candidates: Array, positions_m: Array, pose: Array, widening: float = 1.0
) -> Location | None:
    observations, queries = features["observation"], np.ascontiguousarray(features["descriptor"])
    points = transform(invert(pose), positions_m)
    ahead = np.flatnonzero(points[:, 2] > MIN_DEPTH_M)
    rays = np.ascontiguousarray((points[ahead, :2] / points[ahead, 2:]).T, np.float32)
    nearest, distance = _nearest_nearby(queries, observations.copy(), candidates[ahead], rays, widening * _SEARCH_CHI2)
    feature_rows, landmark_rows = _one_each(np.flatnonzero(distance <= MAX_HAMMING), nearest, distance)
    if len(feature_rows) < _MIN_MATCHES:
        return None
    landmark_rows, observations = ahead[landmark_rows], observations[feature_rows]
    solution = solve_pose(positions_m[landmark_rows], observations, pose)
    fits = squared_lengths(solution.residuals) < _INLIER_CHI2
    depth_residuals = solution.residuals[fits & (observations["inverse_depth_weight_m"] > 0), 2]
    agreement = float(np.mean(depth_residuals**2 < _INLIER_CHI2)) if len(depth_residuals) else 1.0
    return Location(solution.T_world_camera, solution.covariance, feature_rows[fits], landmark_rows[fits], agreement)


def _propose(observations: Array, points: Array) -> Array | None:
    with_depth = np.flatnonzero(observations["inverse_depth_weight_m"] > 0)
    if len(with_depth) >= len(observations) // 4 + _MIN_MATCHES:
        rows = with_depth[_mutually_rigid(observations[with_depth], points[with_depth])]
        observations, points = observations[rows], points[rows]
    if len(points) < _MIN_MATCHES:
        return None
    tolerance = 3 * float(np.sqrt(np.median(observations["ray_covariance"][:, 0])))
    rays = observations["ray"].astype(np.float64)
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points, rays, np.eye(3), np.zeros(4), iterationsCount=60, reprojectionError=tolerance, flags=cv2.SOLVEPNP_AP3P
    )
    if not found or len(inliers) < _MIN_MATCHES or not np.isfinite([rotation, translation]).all():
        return None
    guess = invert(from_twist(np.concatenate([rotation, translation]).ravel()))
    rows = inliers.ravel().astype(int)
    return solve_pose(points[rows], observations[rows], guess).T_world_camera


def _mutually_rigid(observations: Array, points: Array) -> Array:
    """Selects matches whose pairwise distances agree in both clouds. This works with 90 % outliers."""
    depth_m = 1 / observations["inverse_depth_per_m"]
    seen = points_at(observations["ray"], depth_m)
    slack_m = 0.01 + 0.004 * depth_m**2
    agree = (np.abs(cdist(seen, seen) - cdist(points, points)) < slack_m + slack_m[:, None]).astype(np.float32)
    mutual = agree * (agree @ agree)
    company = mutual[mutual.sum(1).argmax()]
    return np.flatnonzero(company > 0.5 * np.sort(company)[-2])


def match(queries: Array, candidates: Array) -> tuple[Array, Array]:
    """Index pairs of distinctive nearest neighbours, each candidate at most once."""
    nearest, distance, runner_up = _two_nearest(queries, candidates.T.copy())
    return _one_each(np.flatnonzero((distance <= MAX_HAMMING) & (distance < _RATIO * runner_up)), nearest, distance)


def nearest_distances(queries: Array, candidates: Array) -> Array:
    return _two_nearest(queries.copy(), candidates.T.copy())[1]


def _one_each(good: Array, nearest: Array, distance: Array) -> tuple[Array, Array]:
    good = good[np.argsort(distance[good], kind="stable")]
    good = good[np.unique(nearest[good], return_index=True)[1]]
    return good, nearest[good]


@intrinsic  # type: ignore[untyped-decorator]
def _set_bits(_context: Any, _word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@kernel
def hamming(a: Array, i: int, b: Array, j: int) -> int:
    total = 0
    for word in range(4):
        total += _set_bits(a[i, word] ^ b[j, word])
    return total


@allocating_kernel
def _two_nearest(queries: Array, words: Array) -> tuple[Array, Array, Array]:
    """`words` are the candidates, 4 x n. A key is a distance above an index, so that minima vectorise."""
    found, keys = np.zeros((3, len(queries)), np.int64), np.empty(words.shape[1], np.int64)
    for i in range(len(queries)):
        a, b, c, d = queries[i, 0], queries[i, 1], queries[i, 2], queries[i, 3]
        best = second = 256 << 32
        for j in range(len(keys)):
            distance = _set_bits(a ^ words[0, j]) + _set_bits(b ^ words[1, j])
            keys[j] = key = (distance + _set_bits(c ^ words[2, j]) + _set_bits(d ^ words[3, j])) << 32 | j
            best = min(best, key)
        for j in range(len(keys)):
            second = min(second, keys[j] + ((keys[j] == best) << 41))
        found[0, i], found[1, i], found[2, i] = best & 0xFFFFFFFF, best >> 32, second >> 32
    return found[0], found[1], found[2]


@allocating_kernel
def _nearest_nearby(
    queries: Array, observations: Array, candidates: Array, rays: Array, chi2: float
) -> tuple[Array, Array]:
    found = np.zeros((2, len(queries)), np.int64)
    for i in range(len(queries)):
        x, y, reach2 = observations[i].ray[0], observations[i].ray[1], chi2 * observations[i].ray_covariance[0]
        nearest, best = 0, 256
        for j in range(len(candidates)):
            if (rays[0, j] - x) ** 2 + (rays[1, j] - y) ** 2 < reach2:
                distance = hamming(queries, i, candidates, j)
                if distance < best:
                    nearest, best = j, distance
        found[0, i], found[1, i] = nearest, best
    return found[0], found[1]
