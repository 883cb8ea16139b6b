"""One camera's pose from its observations of known points."""

from dataclasses import dataclass

import numpy as np

from spec_slam.geometry.poses import Array, from_twist, invert, orthonormalised, retract_points, transform
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.solvers.residuals import MEDIAN_CHI2, linearise, robust_weights, squared_lengths

_MAX_ITERATIONS = 12
_CONVERGED_CHI2 = 0.5
_NO_SKEW_SIGMA = np.zeros((6, 0))
_DAMPING = 1e-3
_MEDIAN_RAY_CHI2 = MEDIAN_CHI2[2]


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
    skew_sigma: Array = _NO_SKEW_SIGMA,
    shift_sigma: float = np.inf,
    used: Array | None = None,
) -> PoseSolution:
    """Gauss-Newton from a guess. The robust kernel starts as wide as the median error and narrows with it.

    With a rolling shutter, `phase` says when each observation was exposed, and the columns of `skew_sigma` are
    twists, one deviation long, by which the motion during the exposure may differ from what was assumed.
    `shift_sigma` is how far the guess's position may be off. Only the `used` rows count, but all get residuals.
    """
    T_camera_world, offsets = invert(T_world_camera), np.zeros(6 + skew_sigma.shape[1])
    phase = np.zeros(len(points)) if phase is None else phase
    points, observations, skew_sigma = (np.ascontiguousarray(each) for each in (points, observations, skew_sigma))
    used = np.ones(len(points), bool) if used is None else used
    priors = np.ones(len(offsets))
    priors[:3], priors[3:6] = 0, shift_sigma**-2
    for _ in range(_MAX_ITERATIONS):
        in_camera = retract_points(transform(T_camera_world, points), -skew_sigma @ offsets[6:], phase)
        step, gain, covariance, residuals = _step(in_camera, observations, used, phase, skew_sigma, offsets, priors)
        T_camera_world, offsets = from_twist(step[:6]) @ T_camera_world, offsets + step
        if gain < _CONVERGED_CHI2:
            break
    pose = invert(orthonormalised(T_camera_world))
    return PoseSolution(pose, covariance[:6, :6], residuals, offsets[6:], covariance.diagonal()[6:])


@allocating_kernel
def _step(
    points: Array, observations: Array, used: Array, phase: Array, skew_sigma: Array, offsets: Array, priors: Array
) -> tuple[Array, float, Array, Array]:
    """The step in the pose and the skew, the chi-square that it gains, its covariance, and the residuals after it."""
    residuals, jacobians = linearise(points, observations)
    scale2 = max(1.0, np.median(squared_lengths(residuals)[used]) / _MEDIAN_RAY_CHI2)
    weights, size, count = robust_weights(residuals, scale2).ravel(), len(offsets), residuals.size
    errors, rows, jacobian = residuals.ravel(), jacobians.reshape(count, 6), np.zeros((size, count))
    for row in range(count):
        weights[row] *= used[row // 3]
        for axis in range(6):
            jacobian[axis, row] = rows[row, axis]
        for direction in range(size - 6):
            along = 0.0
            for axis in range(6):
                along += rows[row, axis] * skew_sigma[axis, direction]
            jacobian[6 + direction, row] = -phase[row // 3] * along
    information, gradient = np.empty((size, size)), np.empty(size)
    for a in range(size):
        for b in range(a, size):
            information[a, b] = information[b, a] = _weighted_dot(jacobian[a], weights, jacobian[b]) / scale2
        information[a, a] += priors[a] + _DAMPING
        gradient[a] = _weighted_dot(jacobian[a], weights, errors) / scale2 + priors[a] * offsets[a]
    covariance, step, gain = np.linalg.inv(information), np.zeros(size), 0.0
    for a in range(size):
        for b in range(size):
            step[a] -= covariance[a, b] * gradient[b]
        gain -= step[a] * gradient[a]
        for row in range(count):
            errors[row] += jacobian[a, row] * step[a]
    return step, gain, covariance, residuals


@kernel
def _weighted_dot(a: Array, weights: Array, b: Array) -> float:
    total = 0.0
    for at in range(len(a)):
        total += a[at] * weights[at] * b[at]
    return total
