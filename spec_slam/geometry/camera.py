"""A camera: a pinhole with OpenCV's lens distortion, or a Kannala-Brandt fisheye.

A *ray* is the undistorted (x / z, y / z) of a point in the optical frame.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry import lenses
from spec_slam.geometry.poses import Array

MIN_SIDE_PX, MAX_SIDE_PX = 96, 4096
_WIDEST_RAY = 3.5  # 74 degrees off the axis; a fisheye's rim beyond that goes unused


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """k1 k2 p1 p2 [k3 [k4 k5 k6]]; or a fisheye's k1 k2 k3 k4"""
    fisheye: bool = False
    readout_s: float | None = None
    """From the first row's exposure to the last's; 0 for a global shutter. If unknown, it is learnt."""
    is_guess: bool = field(default=False, compare=False)
    """No calibration was given, so the run is to find one."""

    def __post_init__(self) -> None:
        if not all(MIN_SIDE_PX <= side <= MAX_SIDE_PX for side in (self.width, self.height)):
            raise InputError(
                f"images are {self.width}x{self.height}; each side must be {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels"
            )
        if len(self.distortion) not in ((0, 4) if self.fisheye else (0, 4, 5, 8)):
            raise InputError(
                f"got {len(self.distortion)} distortion coefficients; expected 4, or for a pinhole 4, 5 or 8"
            )
        centred = 0 < self.cx < self.width and 0 < self.cy < self.height
        if not (np.isfinite(self.parameters).all() and min(self.fx, self.fy) > 0.1 * self.width and centred):
            raise InputError(
                f"the calibration fx={self.fx:g} fy={self.fy:g} cx={self.cx:g} cy={self.cy:g} does not fit a "
                f"{self.width}x{self.height} image; expected finite values in pixels, with the centre inside it"
            )

    @cached_property
    def parameters(self) -> Array:
        padding = [0.0] * (8 - len(self.distortion))
        return np.array([self.fx, self.fy, self.cx, self.cy, *self.distortion, *padding, self.fisheye], np.float64)

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def focal_px(self) -> float:
        return (self.fx + self.fy) / 2

    def project(self, points: Array) -> Array:
        """Pixels of points in the optical frame; NaN for those behind the camera or far outside its view."""
        return lenses.project(np.ascontiguousarray(points, np.float64), self.parameters, self.widest_ray_squared)

    def rays(self, pixels: Array) -> Array:
        return lenses.undistort(np.ascontiguousarray(pixels, np.float64), self.parameters)

    def pixel_rays(self) -> Array:
        """H x W x 3: where each pixel looks, with z = 1."""
        rays = self.rays(np.indices((self.height, self.width))[::-1].reshape(2, -1).T)
        return at_unit_depth(rays).reshape(self.height, self.width, 3)

    def ray_covariances(self, rays: Array, covariances_px2: Array) -> Array:
        return lenses.ray_covariances(rays, covariances_px2, self.parameters)

    def contains(self, pixels: Array, margin_px: float = 0.0) -> Array:
        u, v = pixels.T
        return (
            (u >= margin_px) & (v >= margin_px) & (u <= self.width - 1 - margin_px) & (v <= self.height - 1 - margin_px)
        )

    def resized(self, width: int, height: int) -> "Camera":
        fx, fy, cx, cy = resized_pinhole(
            (self.fx, self.fy, self.cx, self.cy), (self.width, self.height), (width, height)
        )
        return replace(self, width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)

    @cached_property
    def widest_ray_squared(self) -> float:
        """Beyond the image's corners a distortion polynomial can fold points back into view."""
        corners = np.array([[0, 0], [self.width, 0], [0, self.height], [self.width, self.height]])
        return min(_WIDEST_RAY**2, 1.2 * float((self.rays(corners) ** 2).sum(1).max()))


def largest_shift_px(camera: Camera, other: Camera) -> float:
    """Between where two lenses put the same ray, on the way from the centre to a corner."""
    pixels = np.linspace([camera.cx, camera.cy], [0.1 * camera.width, 0.1 * camera.height], 9)
    return float(np.nan_to_num(np.hypot(*(other.project(at_unit_depth(camera.rays(pixels))) - pixels).T)).max())


def resized_pinhole(pinhole: tuple[float, ...], old: tuple[int, int], new: tuple[int, int]) -> tuple[float, ...]:
    (fx, fy, cx, cy), x, y = pinhole, new[0] / old[0], new[1] / old[1]
    return fx * x, fy * y, (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5


def points_at(rays: Array, depth_m: Array) -> Array:
    points = np.empty((len(rays), 3), np.result_type(rays, depth_m))
    points[:, 0], points[:, 1], points[:, 2] = rays[:, 0] * depth_m, rays[:, 1] * depth_m, depth_m
    return points


def at_unit_depth(rays: Array) -> Array:
    return points_at(rays, np.ones(len(rays)))
