"""A landmark has no say in the pose until it has agreed with those that are known to keep their place."""

import numpy as np

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.pose import PoseSolution, solve_pose
from spec_slam.solvers.residuals import linearise, ray_chi2

_PROVEN_HITS = 4
_QUORUM, _HARMLESS_SHARE = 12, 0.05
_AGREEMENT_CHI2 = 16.0


def is_proven(evidence: Array) -> Array:
    return evidence["hits"] >= _PROVEN_HITS


def appoint_founders(landmarks: Array) -> None:
    """A new map has nothing proven. Its farther part is taken on trust, since what moves is in front of the rest."""
    nearness = 1 / landmarks["position_m"][:, 2]
    far, middle, near = np.quantile(nearness, (0.1, 0.5, 0.9))
    landmarks["evidence"]["hits"] = _PROVEN_HITS * (nearness <= min(middle, (far + near) / 2))


def solve_by_seniority(
    points: Array, observations: Array, proven: Array, T_odom_guess: Array, phase: Array, skew_doubt: Array
) -> PoseSolution:
    """The less the proven landmarks say about where a newcomer belongs, the further off it may be."""
    if not _QUORUM <= proven.sum() < (1 - _HARMLESS_SHARE) * len(proven):
        return solve_pose(points, observations, T_odom_guess, phase, skew_doubt)
    first = solve_pose(points, observations, T_odom_guess, phase, skew_doubt, voters=proven)
    slopes = linearise(transform(invert(first.T_world_camera), points), observations)[1].reshape(-1, 6)
    variances = 1 + (slopes @ first.covariance * slopes).sum(1).reshape(-1, 3)
    agrees = ray_chi2(first.residuals / np.sqrt(variances)) < _AGREEMENT_CHI2
    return solve_pose(points, observations, first.T_world_camera, phase, skew_doubt, voters=proven | agrees)
