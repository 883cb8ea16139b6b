"""One camera's pose from its observations of known points."""

from dataclasses import dataclass

import numpy as np

from spec_slam.core.geometry import Array, from_twist, invert, nudged, orthonormalised, transform
from spec_slam.core.jit import allocating_kernel
from spec_slam.core.residuals import MEDIAN_CHI2, linearise, median, ray_chi2, robust_weights

_MAX_ITERATIONS = 12
_CONVERGED_CHI2 = 0.5
_NO_DOUBT = np.zeros((6, 0))
_SHIFT = np.arange(3, 6)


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
    points: Array,
    observations: Array,
    T_world_camera: Array,
    phase: Array | None = None,
    skew_doubt: Array = _NO_DOUBT,
    shift_sigma: float = np.inf,
) -> PoseSolution:
    """Gauss-Newton from a guess. The robust kernel starts as wide as the median error and narrows with it.

    With a rolling shutter, `phase` says when each observation was exposed, and the columns of `skew_doubt` are
    twists, one deviation long, by which the motion during the exposure may differ from what was assumed.
    `shift_sigma` is how far the guess's position may be off.
    """
    T_camera_world, deviations = invert(T_world_camera), np.zeros(skew_doubt.shape[1])
    phase = np.zeros(len(points)) if phase is None else phase
    shift = np.zeros(3)
    for _ in range(_MAX_ITERATIONS):
        in_camera = nudged(transform(T_camera_world, points), -skew_doubt @ deviations, phase)
        residuals, jacobians = linearise(in_camera, observations)
        scale2 = max(1.0, median(ray_chi2(residuals)) / MEDIAN_CHI2[2])
        weights = robust_weights(residuals, scale2) / scale2
        information, gradient = _normal_equations(residuals, jacobians, weights, phase, skew_doubt, deviations)
        information[_SHIFT, _SHIFT] += shift_sigma**-2
        gradient[_SHIFT] += shift * shift_sigma**-2
        covariance = np.linalg.inv(information)
        step = -covariance @ gradient
        T_camera_world, deviations = from_twist(step[:6]) @ T_camera_world, deviations + step[6:]
        shift += step[_SHIFT]
        if -step @ gradient < _CONVERGED_CHI2:
            break
    rows = jacobians.reshape(-1, 6)
    residuals += (rows @ step[:6]).reshape(-1, 3) - phase[:, None] * (rows @ (skew_doubt @ step[6:])).reshape(-1, 3)
    pose = invert(orthonormalised(T_camera_world))
    return PoseSolution(pose, covariance[:6, :6], residuals, deviations, covariance.diagonal()[6:])


@allocating_kernel
def _normal_equations(
    residuals: Array, jacobians: Array, weights: Array, phase: Array, skew_doubt: Array, deviations: Array
) -> tuple[Array, Array]:
    """For the pose and the skew's deviations, which have a prior of unit variance."""
    size, count = 6 + len(deviations), 3 * len(residuals)
    columns = np.zeros((size + 1, count))
    for row in range(count):
        i, part = row // 3, row % 3
        root = np.sqrt(weights[i, part])
        columns[size, row] = root * residuals[i, part]
        for axis in range(6):
            columns[axis, row] = root * jacobians[i, part, axis]
            for doubt in range(len(deviations)):
                columns[6 + doubt, row] -= phase[i] * columns[axis, row] * skew_doubt[axis, doubt]
    products = np.zeros((size + 1, size + 1))
    for a in range(size):
        for b in range(a, size + 1):
            total = 0.0
            for row in range(count):
                total += columns[a, row] * columns[b, row]
            products[a, b] = products[b, a] = total
        products[a, a] += 1e-3 if a < 6 else 1.0
        products[size, a] += 0.0 if a < 6 else deviations[a - 6]
    return products[:size, :size], products[size, :size]
