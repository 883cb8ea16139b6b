"""The maths of lens distortion. `parameters` are fx fy cx cy, eight coefficients, and 1 for a fisheye."""

import math

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, kernel

MIN_DEPTH_M = 0.05
_WIDEST_ANGLE_RAD = 1.45


@kernel
def _fisheye_radius(angle: float, parameters: Array) -> float:
    """Kannala and Brandt's polynomial."""
    a2 = angle * angle
    return angle * (1 + a2 * (parameters[4] + a2 * (parameters[5] + a2 * (parameters[6] + a2 * parameters[7]))))


@kernel
def _distortion_terms(x: float, y: float, parameters: Array) -> tuple[float, float, float]:
    k1, k2, p1, p2, k3, k4, k5, k6 = parameters[4:12]
    r2 = x * x + y * y
    if parameters[12]:
        radius = math.sqrt(r2) + 1e-12
        return _fisheye_radius(math.atan(radius), parameters) / radius, 0.0, 0.0
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return radial, 2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y


@kernel
def pixel_of(x: float, y: float, parameters: Array) -> tuple[float, float]:
    radial, shift_x, shift_y = _distortion_terms(x, y, parameters)
    return parameters[0] * (x * radial + shift_x) + parameters[2], parameters[1] * (y * radial + shift_y) + parameters[
        3
    ]


@allocating_kernel
def project(points: Array, parameters: Array, widest_ray_squared: float) -> Array:
    pixels = np.empty((len(points), 2))
    for i in range(len(points)):
        x, y = points[i, 0] / points[i, 2], points[i, 1] / points[i, 2]
        visible = points[i, 2] > MIN_DEPTH_M and x * x + y * y < widest_ray_squared
        pixels[i, 0], pixels[i, 1] = pixel_of(x, y, parameters) if visible else (np.nan, np.nan)
    return pixels


@allocating_kernel
def undistort(pixels: Array, parameters: Array) -> Array:
    rays = np.empty((len(pixels), 2))
    for i in range(len(pixels)):
        x, y = (pixels[i, 0] - parameters[2]) / parameters[0], (pixels[i, 1] - parameters[3]) / parameters[1]
        rays[i, 0], rays[i, 1] = _fisheye_ray(x, y, parameters) if parameters[12] else _pinhole_ray(x, y, parameters)
    return rays


@kernel
def _pinhole_ray(seen_x: float, seen_y: float, parameters: Array) -> tuple[float, float]:
    x, y = seen_x, seen_y
    for _ in range(40):
        radial, shift_x, shift_y = _distortion_terms(x, y, parameters)
        step_x, step_y = (seen_x - shift_x) / radial - x, (seen_y - shift_y) / radial - y
        # Damped, because the plain fixed point oscillates in the corners of strong lenses.
        x, y = x + 0.7 * step_x, y + 0.7 * step_y
        if abs(step_x) + abs(step_y) < 1e-7:
            break
    return x, y


@kernel
def _fisheye_ray(seen_x: float, seen_y: float, parameters: Array) -> tuple[float, float]:
    radius = math.hypot(seen_x, seen_y) + 1e-12
    angle = min(radius, _WIDEST_ANGLE_RAD)
    for _ in range(6):
        here = _fisheye_radius(angle, parameters)
        slope = max((_fisheye_radius(angle + 1e-5, parameters) - here) / 1e-5, 0.1)
        angle = min(angle + (radius - here) / slope, _WIDEST_ANGLE_RAD)
    return seen_x * math.tan(angle) / radius, seen_y * math.tan(angle) / radius


@allocating_kernel
def ray_covariances(rays: Array, covariances_px2: Array, parameters: Array) -> Array:
    """Each is xx, xy, yy."""
    covariances, step = np.empty((len(rays), 3)), 1e-5
    for i in range(len(rays)):
        x, y = rays[i, 0], rays[i, 1]
        (u, v), (ux, vx), (uy, vy) = (
            pixel_of(x, y, parameters),
            pixel_of(x + step, y, parameters),
            pixel_of(x, y + step, parameters),
        )
        scale = step / ((ux - u) * (vy - v) - (uy - u) * (vx - v))
        a, b, c, d = scale * (vy - v), scale * (u - uy), scale * (v - vx), scale * (ux - u)
        xx, xy, yy = covariances_px2[i, 0], covariances_px2[i, 1], covariances_px2[i, 2]
        covariances[i, 0] = a * a * xx + 2 * a * b * xy + b * b * yy
        covariances[i, 1] = a * c * xx + (a * d + b * c) * xy + b * d * yy
        covariances[i, 2] = c * c * xx + 2 * c * d * xy + d * d * yy
    return covariances
