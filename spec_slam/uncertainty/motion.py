"""Shows the network motion: an earlier view is warped into this one, and what slid over its surface fails to match."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera, at_unit_depth
from spec_slam.geometry.poses import Array, transform

_SAME_DEPTH, _FAINT = 0.08, 0.015


class View(NamedTuple):
    grey: Array
    """From 0 to 1."""
    depth_m: Array

    @classmethod
    def halved(cls, rgb: Array, depth_m: Array) -> "View":
        grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None, None, 0.5, 0.5, cv2.INTER_AREA)
        return cls(grey / np.float32(255), np.ascontiguousarray(depth_m[::2, ::2], np.float32))


@lru_cache(8)
def _rays(camera: Camera, size: tuple[int, int]) -> Array:
    pixels = np.indices(size[::-1])[::-1].reshape(2, -1).T
    return at_unit_depth(camera.rays((pixels + 0.5) * (camera.width, camera.height) / size - 0.5))


def warp(view: View, earlier: View, camera: Camera, T_earlier_view: Array) -> tuple[Array, Array]:
    """The earlier image as this view would see it, at this view's brightness; and where both see the same surface."""
    size = view.grey.shape[::-1]
    points = transform(T_earlier_view, _rays(camera, size) * view.depth_m.reshape(-1, 1))
    x, y = ((camera.project(points) + 0.5) * (np.divide(size, (camera.width, camera.height))) - 0.5).T
    pixels = cv2.patchNaNs(cv2.merge([each.astype(np.float32).reshape(size[::-1]) for each in (x, y)]), -9)
    warped = cv2.remap(earlier.grey, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    depth_there_m = cv2.remap(earlier.depth_m, pixels, None, cv2.INTER_NEAREST)
    agrees = np.abs(depth_there_m - points[:, 2].reshape(view.grey.shape)) < _SAME_DEPTH * depth_there_m
    visible = cv2.erode((agrees & (view.depth_m > 0)).view(np.uint8), np.ones((3, 3), np.uint8))
    (mean, sigma), (old_mean, old_sigma) = (
        np.ravel(cv2.meanStdDev(each, mask=visible)) for each in (view.grey, warped)
    )
    return np.float32(sigma / (old_sigma + 1e-4)) * (warped - np.float32(old_mean)) + np.float32(mean), visible > 0


def mismatch(view: View, earlier: View, camera: Camera, T_earlier_view: Array) -> Array:
    """Negative where the pattern is the same, positive where it is another, and 0 where there is none to compare."""
    warped, visible = warp(view, earlier, camera, T_earlier_view)
    now, then = (each - cv2.blur(each, (7, 7)) for each in (view.grey, warped))
    energy, shared = cv2.blur(now * now + then * then, (3, 3)), cv2.blur(now * then, (3, 3))
    return np.asarray(visible * (energy - 4 * shared) / (energy + _FAINT**2))
