"""The measurement model: an observation is a ray and an inverse depth, each with its own noise."""

import math

import numpy as np
from numba.extending import register_jitable

from spec_slam.geometry.lenses import MIN_DEPTH_M
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, kernel

MEDIAN_CHI2 = {1: 0.455, 2: 1.386}
"""By degrees of freedom."""
_CAUCHY_CHI2 = 5.0
_BEHIND_CAMERA = 1e4


@kernel
def whitening(covariance: Array) -> tuple[float, float, float]:
    """The upper triangle of R, where R'R is the inverse of the 2x2 covariance."""
    xx, xy, yy = np.float64(covariance[0]), np.float64(covariance[1]), np.float64(covariance[2])
    first = math.sqrt(yy / max(xx * yy - xy * xy, 1e-5 * xx * yy))
    return first, -first * xy / yy, 1 / math.sqrt(yy)


@allocating_kernel
def linearise(points: Array, observations: Array) -> tuple[Array, Array]:
    """Whitened residuals (n, 3) of points in the camera frame, and their Jacobians (n, 3, 6).

    A Jacobian is with respect to a twist that moves the point, so its last three columns are the point's own.
    """
    residuals, jacobians = np.zeros((len(points), 3)), np.zeros((len(points), 3, 6))
    for i in range(len(points)):
        seen, x, y, z = observations[i], points[i, 0], points[i, 1], points[i, 2]
        if not z > MIN_DEPTH_M:
            residuals[i, 0] = _BEHIND_CAMERA
            continue
        a, b, c = whitening(seen.ray_covariance)
        u, v, d = x / z, y / z, np.float64(seen.inverse_depth_weight_m)
        residuals[i, 0] = a * (u - seen.ray[0]) + b * (v - seen.ray[1])
        residuals[i, 1] = c * (v - seen.ray[1])
        residuals[i, 2] = d * (1 / z - seen.inverse_depth_per_m)
        rows = (a / z, b / z, -(a * u + b * v) / z), (0.0, c / z, -c * v / z), (0.0, 0.0, -d / (z * z))
        for row in range(3):
            dx, dy, dz = rows[row]
            columns = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx, dx, dy, dz
            for column in range(6):
                jacobians[i, row, column] = columns[column]
    return residuals, jacobians


def squared_lengths(vectors: Array) -> Array:
    """Of the first two columns. For whitened residuals, that is the ray's chi-square."""
    return vectors[:, 0] ** 2 + vectors[:, 1] ** 2


register_jitable(squared_lengths)  # so that kernels can call it too


@allocating_kernel
def robust_weights(residuals: Array, scale2: float) -> Array:
    """Cauchy weights (n, 3). An outlier in depth keeps its ray's weight; an outlier in the ray loses both."""
    weights, width2 = np.empty_like(residuals), _CAUCHY_CHI2 * scale2
    for i in range(len(residuals)):
        weights[i, 0] = weights[i, 1] = 1 / (1 + (residuals[i, 0] ** 2 + residuals[i, 1] ** 2) / width2)
        weights[i, 2] = weights[i, 0] / (1 + residuals[i, 2] ** 2 / width2)
    return weights


def median(values: Array) -> float:
    """Several times quicker than NumPy's on short arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
