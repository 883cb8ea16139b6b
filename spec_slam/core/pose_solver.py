"""One camera's pose from its observations of known points."""

from dataclasses import dataclass

import numpy as np

from spec_slam.core.geometry import Array, from_twist, invert, nudged, orthonormalised, transform
from spec_slam.core.residuals import MEDIAN_CHI2, linearise, median, ray_chi2, robust_weights

_MAX_ITERATIONS = 12
_CONVERGED_CHI2 = 0.5
_NO_DOUBT = np.zeros((6, 0))


@dataclass(frozen=True)
class PoseSolution:
    T_world_camera: Array
    covariance: Array
    """Of a twist in the camera frame."""
    residuals: Array
    """Whitened, as `linearise` gives them."""
    skew_deviations: Array
    skew_variances: Array


def solve_pose(
    points: Array, observations: Array, T_world_camera: Array, phase: Array | None = None, skew_doubt: Array = _NO_DOUBT
) -> PoseSolution:
    """Gauss-Newton from a guess. The robust kernel starts as wide as the median error and narrows with it.

    With a rolling shutter, `phase` says when each observation was exposed, and the columns of `skew_doubt` are
    twists, one deviation long, by which the motion during the exposure may differ from what was assumed.
    """
    T_camera_world, deviations = invert(T_world_camera), np.zeros(skew_doubt.shape[1])
    prior = np.diag([1e-3] * 6 + [1.0] * len(deviations))
    for _ in range(_MAX_ITERATIONS):
        in_camera = transform(T_camera_world, points)
        if phase is not None:
            in_camera = nudged(in_camera, skew_doubt @ deviations, -phase)
        residuals, jacobians = linearise(in_camera, observations)
        jacobian = jacobians.reshape(-1, 6)
        if phase is not None:
            jacobian = np.hstack([jacobian, jacobian @ skew_doubt * -phase.repeat(3)[:, None]])
        scale2 = max(1.0, median(ray_chi2(residuals)) / MEDIAN_CHI2[2])
        weighted = jacobian.T * (robust_weights(residuals, scale2).ravel() / scale2)
        information, gradient = weighted @ jacobian + prior, weighted @ residuals.ravel()
        gradient[6:] += deviations
        step = -np.linalg.solve(information, gradient)
        T_camera_world, deviations = from_twist(step[:6]) @ T_camera_world, deviations + step[6:]
        if -step @ gradient < _CONVERGED_CHI2:
            break
    covariance, residuals = np.linalg.inv(information), residuals + (jacobian @ step).reshape(-1, 3)
    pose = orthonormalised(invert(T_camera_world))
    return PoseSolution(pose, covariance[:6, :6], residuals, deviations, covariance.diagonal()[6:])
