"""One camera's pose from its observations of known points."""

from dataclasses import dataclass

import numpy as np

from spec_slam.core.geometry import Array, from_twist, invert, orthonormalised, transform
from spec_slam.core.residuals import MEDIAN_CHI2, linearise, median, ray_chi2, robust_weights

_MAX_ITERATIONS = 12
_CONVERGED_CHI2 = 0.3


@dataclass(frozen=True)
class PoseSolution:
    T_world_camera: Array
    covariance: Array
    """Of a twist in the camera frame."""
    residuals: Array
    """Whitened, as `linearise` gives them."""


def solve_pose(points: Array, observations: Array, T_world_camera: Array) -> PoseSolution:
    """Gauss-Newton from a guess. The robust kernel starts as wide as the median error and narrows with it."""
    T_camera_world = invert(T_world_camera)
    for _ in range(_MAX_ITERATIONS):
        residuals, jacobians = linearise(transform(T_camera_world, points), observations)
        scale2 = max(1.0, median(ray_chi2(residuals)) / MEDIAN_CHI2[2])
        jacobian = jacobians.reshape(-1, 6)
        weighted = jacobian.T * robust_weights(residuals, scale2).ravel()
        information = weighted @ jacobian + 1e-3 * np.eye(6)
        step = -np.linalg.solve(information, weighted @ residuals.ravel())
        T_camera_world = from_twist(step) @ T_camera_world
        if step @ information @ step < _CONVERGED_CHI2 * scale2:
            break
    return PoseSolution(orthonormalised(invert(T_camera_world)), scale2 * np.linalg.inv(information), residuals + jacobians @ step)
