"""Finding a camera among landmarks from ORB descriptors alone, with no guess of its pose."""

from dataclasses import dataclass
from typing import Any

import cv2
import numba
import numpy as np
from numba.extending import intrinsic

from spec_slam.core.geometry import Array, from_twist, invert
from spec_slam.core.jit import allocating_kernel, kernel
from spec_slam.core.pose_solver import solve_pose
from spec_slam.core.residuals import ray_chi2

MAX_HAMMING = 64
_RATIO = 0.85
_MIN_MATCHES = 8
_INLIER_CHI2 = 9.0


@dataclass(frozen=True)
class Location:
    T_world_camera: Array
    features: Array
    """Indices of the inliers, each beside its landmark's."""
    landmarks: Array
    depth_agreement: float
    """Of the inliers that have a depth reading, the share whose reading fits."""


def locate(features: Array, descriptors: Array, positions_m: Array) -> Location | None:
    feature_rows, landmark_rows = match(np.ascontiguousarray(features["descriptor"]), np.ascontiguousarray(descriptors))
    if len(feature_rows) < _MIN_MATCHES:
        return None
    observations, points = features["observation"][feature_rows], positions_m[landmark_rows]
    tolerance = 3 * float(np.sqrt(np.median(observations["ray_covariance"][:, 0])))
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points,
        observations["ray"].astype(np.float64),
        np.eye(3),
        np.zeros(4),
        iterationsCount=300,
        reprojectionError=tolerance,
        flags=cv2.SOLVEPNP_AP3P,
    )
    twist = np.concatenate([rotation, translation]).ravel() if found else None
    if twist is None or len(inliers) < _MIN_MATCHES or not np.isfinite(twist).all():
        return None
    inliers = inliers.ravel()
    solution = solve_pose(points[inliers], observations[inliers], invert(from_twist(twist)))
    fits = ray_chi2(solution.residuals) < _INLIER_CHI2
    depth_residuals = solution.residuals[fits & (observations["inverse_depth_weight_m"][inliers] > 0), 2]
    agreement = float(np.mean(depth_residuals**2 < _INLIER_CHI2)) if len(depth_residuals) else 0.0
    return Location(solution.T_world_camera, feature_rows[inliers[fits]], landmark_rows[inliers[fits]], agreement)


def match(queries: Array, candidates: Array) -> tuple[Array, Array]:
    """Index pairs of distinctive nearest neighbours, each candidate at most once."""
    nearest, distance, runner_up = _two_nearest(queries, candidates)
    good = np.flatnonzero((distance <= MAX_HAMMING) & (distance < _RATIO * runner_up))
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
def _two_nearest(queries: Array, candidates: Array) -> tuple[Array, Array, Array]:
    found = np.zeros((3, len(queries)), np.int64)
    for i in range(len(queries)):
        nearest, best, second = 0, 256, 256
        for j in range(len(candidates)):
            distance = hamming(queries, i, candidates, j)
            if distance < best:
                nearest, best, second = j, distance, best
            elif distance < second:
                second = distance
        found[0, i], found[1, i], found[2, i] = nearest, best, second
    return found[0], found[1], found[2]
