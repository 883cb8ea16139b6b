"""Reads the depth image under features, by fitting a small plane in inverse depth."""

import math
from typing import NamedTuple

import numpy as np

from spec_slam.geometry.camera import Camera, points_at
from spec_slam.geometry.poses import Array, transform
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.solvers.residuals import median

_SAMPLES = 4  # along each side of the window; a sensor's neighbouring pixels share their noise
_NEAREST_M = 0.1


class Planes(NamedTuple):
    inverse_depth_per_m: Array
    """0 where there is no reading."""
    slope: Array
    """Of inverse depth, per pixel in x and y."""
    support: Array
    """The share of the window that lies on the plane: low at an occluding edge or beside a hole."""


def no_planes(count: int) -> Planes:
    return Planes(np.zeros(count), np.zeros((count, 2)), np.zeros(count))


class DepthReader:
    every_frame, sigma_per_m = True, None
    """The noise is learnt."""

    def __init__(self, depth_m: Array | None, camera: Camera, max_depth_m: float) -> None:
        self.depth_m = np.ascontiguousarray(np.zeros((1, 1)) if depth_m is None else depth_m, np.float32)
        self._camera, self.max_depth_m = camera, max_depth_m
        self.T_depth_camera = np.eye(4)
        """How the camera moved between taking the depth and taking the image."""
        sample = self.depth_m[::16, ::16]
        readings = sample[(sample > _NEAREST_M) & (sample < max_depth_m)]
        self._typical_m = median(readings) if len(readings) else None

    def set_motion(self, T_depth_camera: Array) -> None:
        self.T_depth_camera = T_depth_camera

    def planes(self, rays: Array, step_px: int = 1) -> Planes:
        if self._typical_m is None:
            return no_planes(len(rays))
        moved = transform(self.T_depth_camera, points_at(rays, np.full(len(rays), self._typical_m)))
        fits = _fit_planes(self.depth_m, self._camera.project(moved), step_px, self.max_depth_m)
        z_row = self.T_depth_camera[2]
        inverse_depth = fits[:, 0] * (rays @ z_row[:2] + z_row[2]) / (1 - z_row[3] * fits[:, 0])
        return Planes(inverse_depth, fits[:, 1:3], fits[:, 3])


@kernel
def _inverse_depth(depth_m: Array, x: int, y: int, max_depth_m: float) -> float:
    if 0 <= x < depth_m.shape[1] and 0 <= y < depth_m.shape[0] and _NEAREST_M < depth_m[y, x] < max_depth_m:
        return 1 / float(depth_m[y, x])
    return 0.0


@allocating_kernel
def _fit_planes(depth_m: Array, pixels: Array, step_px: int, max_depth_m: float) -> Array:
    fits = np.zeros((len(pixels), 4))
    for index in range(len(pixels)):
        if math.isnan(pixels[index, 0]):
            continue
        x, y = round(pixels[index, 0]), round(pixels[index, 1])
        # A corner on an occluding edge belongs to the nearer surface.
        centre = 0.0
        for dx, dy in ((0, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)):
            centre = max(centre, _inverse_depth(depth_m, x + dx, y + dy, max_depth_m))
        tolerance = 0.015 + (0.04 + 0.012 * step_px) * centre
        n = su = sv = sd = suu = suv = svv = sud = svd = 0.0
        for v in range((1 - _SAMPLES) * step_px, _SAMPLES * step_px, 2 * step_px):
            for u in range((1 - _SAMPLES) * step_px, _SAMPLES * step_px, 2 * step_px):
                d = _inverse_depth(depth_m, x + u, y + v, max_depth_m)
                if d > 0 and abs(d - centre) < tolerance:
                    n, su, sv, sd = n + 1, su + u, sv + v, sd + d
                    suu, suv, svv, sud, svd = suu + u * u, suv + u * v, svv + v * v, sud + u * d, svd + v * d
        if n < 3:
            continue
        ridge = 3.0 * step_px**2  # keeps the slope small when the samples lie along a line
        suu, suv, svv = suu - su * su / n + ridge, suv - su * sv / n, svv - sv * sv / n + ridge
        sud, svd = sud - su * sd / n, svd - sv * sd / n
        determinant = suu * svv - suv * suv
        slope_u, slope_v = (svv * sud - suv * svd) / determinant, (suu * svd - suv * sud) / determinant
        fits[index, 0] = sd / n + slope_u * (pixels[index, 0] - x - su / n) + slope_v * (pixels[index, 1] - y - sv / n)
        fits[index, 1], fits[index, 2], fits[index, 3] = slope_u, slope_v, n / _SAMPLES**2
    return fits
