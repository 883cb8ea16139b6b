"""A landmark is mature once it has been found several times. Immature ones are used only if they agree with those."""

import numpy as np

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.pose import PoseSolution, solve_pose
from spec_slam.solvers.residuals import linearise, squared_lengths

_MATURE_HITS = 4
_MIN_MATURE, _HARMLESS_SHARE = 12, 0.05
_AGREEMENT_CHI2, _HELD_M = 16.0, 1e-5


def is_mature(evidence: Array) -> Array:
    return evidence["hits"] >= _MATURE_HITS


def mark_initial_mature(landmarks: Array) -> None:
    """A new map has no mature landmarks, so its farther half is marked mature: moving objects are usually nearer."""
    nearness = 1 / landmarks["position_m"][:, 2]
    far, middle, near = np.quantile(nearness, (0.1, 0.5, 0.9))
    landmarks["evidence"]["hits"] = _MATURE_HITS * (nearness <= min(middle, (far + near) / 2))


def borne_out(points: Array, observations: Array, mature: Array, T_odom_measured: Array) -> Array:
    """The landmarks to solve with first, given the wheels' position. Somebody who walks ahead may have most of them."""
    residuals = solve_pose(points, observations, T_odom_measured, shift_sigma=_HELD_M).residuals
    agrees = (residuals**2).sum(1) < _AGREEMENT_CHI2
    return next((each for each in (mature & agrees, agrees) if each.sum() >= _MIN_MATURE), mature)


def solve_mature_first(
    points: Array, observations: Array, mature: Array, T_odom_guess: Array, phase: Array, skew_sigma: Array
) -> PoseSolution:
    """Solves with the mature landmarks, then adds the others that pass a chi-square test against that solution."""
    if not _MIN_MATURE <= mature.sum() < (1 - _HARMLESS_SHARE) * len(mature):
        return solve_pose(points, observations, T_odom_guess, phase, skew_sigma)
    first = solve_pose(points, observations, T_odom_guess, phase, skew_sigma, used=mature)
    jacobian = linearise(transform(invert(first.T_world_camera), points), observations)[1].reshape(-1, 6)
    variances = 1 + (jacobian @ first.covariance * jacobian).sum(1).reshape(-1, 3)
    agrees = squared_lengths(first.residuals / np.sqrt(variances)) < _AGREEMENT_CHI2
    return solve_pose(points, observations, first.T_world_camera, phase, skew_sigma, used=mature | agrees)
