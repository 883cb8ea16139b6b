"""A pinhole camera with OpenCV's lens distortion.

A *ray* is the undistorted (x / z, y / z) of a point in the optical frame.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spec_slam.core.errors import InputError
from spec_slam.core.geometry import Array
from spec_slam.core.jit import allocating_kernel, kernel

MIN_SIDE_PX, MAX_SIDE_PX = 96, 4096
MIN_DEPTH_M = 0.05


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """k1 k2 p1 p2 [k3 [k4 k5 k6]]"""

    def __post_init__(self) -> None:
        if not all(MIN_SIDE_PX <= side <= MAX_SIDE_PX for side in (self.width, self.height)):
            raise InputError(
                f"images are {self.width}x{self.height}; each side must be {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels"
            )
        if len(self.distortion) not in (0, 4, 5, 8):
            raise InputError(f"got {len(self.distortion)} distortion coefficients; expected 0, 4, 5 or 8")
        centred = 0 < self.cx < self.width and 0 < self.cy < self.height
        if not (np.isfinite(self.parameters).all() and min(self.fx, self.fy) > 0.1 * self.width and centred):
            raise InputError(
                f"the calibration fx={self.fx:g} fy={self.fy:g} cx={self.cx:g} cy={self.cy:g} does not fit a "
                f"{self.width}x{self.height} image; expected finite values in pixels, with the centre inside it"
            )

    @cached_property
    def parameters(self) -> Array:
        padding = [0.0] * (8 - len(self.distortion))
        return np.array([self.fx, self.fy, self.cx, self.cy, *self.distortion, *padding], np.float64)

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def focal_px(self) -> float:
        return (self.fx + self.fy) / 2

    def project(self, points: Array) -> Array:
        """Pixels of points in the optical frame; NaN for those behind the camera or far outside its view."""
        return _project(np.ascontiguousarray(points, np.float64), self.parameters, self._widest_ray_squared)

    def rays(self, pixels: Array) -> Array:
        return _undistort(np.ascontiguousarray(pixels, np.float64), self.parameters)

    def contains(self, pixels: Array, margin_px: float = 0.0) -> Array:
        u, v = pixels.T
        return (
            (u >= margin_px) & (v >= margin_px) & (u <= self.width - 1 - margin_px) & (v <= self.height - 1 - margin_px)
        )

    def resized(self, width: int, height: int) -> "Camera":
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    @cached_property
    def _widest_ray_squared(self) -> float:
        """Beyond the image's corners a distortion polynomial can fold points back into view."""
        corners = np.array([[0, 0], [self.width, 0], [0, self.height], [self.width, self.height]])
        return 1.2 * float((self.rays(corners) ** 2).sum(1).max())


def points_at(rays: Array, depth_m: Array) -> Array:
    return np.column_stack([rays * depth_m[:, None], depth_m])


@kernel
def _distortion_terms(x: float, y: float, parameters: Array) -> tuple[float, float, float]:
    k1, k2, p1, p2, k3, k4, k5, k6 = parameters[4:]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return radial, 2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y


@allocating_kernel
def _project(points: Array, parameters: Array, widest_ray_squared: float) -> Array:
    pixels = np.empty((len(points), 2))
    for i in range(len(points)):
        x, y = points[i, 0] / points[i, 2], points[i, 1] / points[i, 2]
        if points[i, 2] > MIN_DEPTH_M and x * x + y * y < widest_ray_squared:
            radial, shift_x, shift_y = _distortion_terms(x, y, parameters)
            pixels[i, 0] = parameters[0] * (x * radial + shift_x) + parameters[2]
            pixels[i, 1] = parameters[1] * (y * radial + shift_y) + parameters[3]
        else:
            pixels[i, 0] = pixels[i, 1] = np.nan
    return pixels


@allocating_kernel
def _undistort(pixels: Array, parameters: Array) -> Array:
    rays = np.empty((len(pixels), 2))
    for i in range(len(pixels)):
        seen_x, seen_y = (pixels[i, 0] - parameters[2]) / parameters[0], (pixels[i, 1] - parameters[3]) / parameters[1]
        x, y = seen_x, seen_y
        for _ in range(40):
            radial, shift_x, shift_y = _distortion_terms(x, y, parameters)
            step_x, step_y = (seen_x - shift_x) / radial - x, (seen_y - shift_y) / radial - y
            # Damped, because the plain fixed point oscillates in the corners of strong lenses.
            x, y = x + 0.7 * step_x, y + 0.7 * step_y
            if abs(step_x) + abs(step_y) < 1e-7:
                break
        rays[i, 0], rays[i, 1] = x, y
    return rays
