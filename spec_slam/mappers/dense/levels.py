"""Level surfaces, such as floors and tables, and which of them is the floor. Planes are as in geometry.planes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.geometry.poses import Array, transform

_MOST_LEVELS, _STRIDE_PX, _LEAST_SHARE = 3, 4, 0.012
_FLATNESS_M, _BIN_M = 0.02, 0.03
_FACING_COSINE, _LEVEL_COSINE = 0.85, np.cos(0.1)
_LOWEST_CAMERA_M, HIGHEST_CAMERA_M = 0.05, 2.3
SAME_LEVEL_M = 0.12
_FOOTPRINT_M, _FOOTPRINT_POINTS = 0.25, 100
_UNSEEN_FLOOR_M, _HIGHEST_BASE_M = 0.5, 0.4


class Level(NamedTuple):
    plane: Array
    points_m: Array
    """A sample of it, in the camera frame."""
    area: float
    """Its share of the image, times its squared depth."""


def tolerance_per_m(plane: Array, inverse_depth_per_m: Array, noise_per_m: float) -> Array:
    """How far a reading on the plane may be from the plane's own inverse depth."""
    return 2.5 * noise_per_m + _FLATNESS_M * float(np.linalg.norm(plane)) * inverse_depth_per_m


def find_levels(rays: Array, inverse_depth_per_m: Array, noise_per_m: float, down: Array) -> list[Level]:
    """Those under the camera, highest first. `down` is in the camera frame."""
    rays, inverse = rays[::_STRIDE_PX, ::_STRIDE_PX], inverse_depth_per_m[::_STRIDE_PX, ::_STRIDE_PX]
    least, facing = _LEAST_SHARE * inverse.size, _faces_up(rays, inverse, down) & (rays @ down > 0)
    whole, rays, inverse, levels = (rays, inverse), rays[facing], inverse[facing], list[Level]()
    while len(levels) < _MOST_LEVELS and len(inverse) > least:
        drops_m = np.minimum(rays @ down / inverse, 10)
        counts = np.convolve(np.bincount((drops_m / _BIN_M).astype(int), minlength=3), [1, 2, 1], "same")
        drop_m = (counts.argmax() + 0.5) * _BIN_M
        taken = on_it = np.abs(drops_m - drop_m) < 2 * _BIN_M
        plane = down / drop_m
        for _ in range(3):
            # The ridge keeps a narrow strip level.
            near = rays[on_it].astype(float)
            plane = plane + np.linalg.solve(near.T @ near + 0.05 * np.eye(3), near.T @ (inverse[on_it] - near @ plane))
            on_it = np.abs(rays @ plane - inverse) < tolerance_per_m(plane, inverse, noise_per_m)
        is_level = plane @ down > _LEVEL_COSINE * np.linalg.norm(plane)
        if is_level and on_it.sum() > least and _broad_px(*whole, plane, noise_per_m) > least / 4:
            points_m = rays[on_it] / inverse[on_it, None]
            area = float((points_m[:, 2] ** 2).sum() / facing.size)
            levels.append(Level(plane, points_m[:: len(points_m) // _FOOTPRINT_POINTS + 1].copy(), area))
        rays, inverse = rays[~(taken | on_it)], inverse[~(taken | on_it)]
    return sorted(levels, key=lambda level: -float(np.linalg.norm(level.plane)))


def height_of(level: Level, T_map_camera: Array) -> float:
    """Under the camera, which matters on a ramp."""
    return float(T_map_camera[2, 3] + 1 / (level.plane @ T_map_camera[2, :3]))


def floor_height_m(views: Sequence[tuple[Array, list[Level]]], is_mounted: bool) -> float:
    """The level under a robot's base; or the one that the camera has passed over most; or else the lowest large one.

    Each view is T_map_camera and the levels that were seen from there.
    """
    found = [
        (height_m, level, pose)
        for pose, levels in views
        for level in levels
        if _LOWEST_CAMERA_M < pose[2, 3] - (height_m := height_of(level, pose)) < HIGHEST_CAMERA_M
    ]
    if not found:  # no cell can then be free, so the guess only decides which part of the walls is drawn
        return min(float(pose[2, 3]) for pose, _ in views) - _UNSEEN_FLOOR_M
    heights_m, areas = np.array([(height_m, level.area) for height_m, level, _ in found]).T
    path = Counter(_cells(np.array([pose[:3, 3] for pose, _ in views])))
    left, rivals = np.ones(len(found), bool), []
    while left.any():
        bins = np.round(heights_m / SAME_LEVEL_M - heights_m.min() / SAME_LEVEL_M).astype(int)
        centre_m = np.median(heights_m[left & (bins == np.bincount(bins[left], areas[left]).argmax())])
        members = np.flatnonzero(left & (np.abs(heights_m - centre_m) <= SAME_LEVEL_M))
        footprint = {cell for at in members for cell in _cells(transform(found[at][2], found[at][1].points_m))}
        is_large = areas[members].sum() > 0.05 * areas.sum()
        passes = sum(count for cell, count in path.items() if cell in footprint)
        height_m = float(np.median(heights_m[members]))
        carries_base = is_mounted and -_HIGHEST_BASE_M < height_m < SAME_LEVEL_M
        rivals.append((is_large, carries_base, passes * (passes > 0.2 * len(views)), -height_m))
        left[members] = False
    return -max(rivals)[-1]


def _cells(points_m: Array) -> list[int]:
    return (np.floor(points_m[:, :2] / _FOOTPRINT_M).astype(np.int64) @ [1 << 32, 1]).tolist()


def _broad_px(rays: Array, inverse: Array, plane: Array, noise_per_m: float) -> int:
    """Every plane cuts a wall along a strip, as wide as the noise. This counts what is wider."""
    expected = rays @ plane
    on_it = np.abs(expected - inverse) < tolerance_per_m(plane, inverse, noise_per_m)
    strip_px = 2 + int(7 * noise_per_m / np.hypot(*plane[:2]).clip(0.2) / (rays[1, 0, 1] - rays[0, 0, 1]))
    broad = cv2.erode((on_it | (inverse == 0)).view(np.uint8), np.ones((strip_px, strip_px), np.uint8))
    return int((broad & on_it).sum())


def _faces_up(rays: Array, inverse: Array, down: Array) -> Array:
    """A plane is a ramp in inverse depth, and its slopes give its normal."""
    valid = (inverse > 0).astype(np.float32)
    smooth = cv2.blur(inverse, (3, 3)) / np.maximum(cv2.blur(valid, (3, 3)), 1e-3)
    along_y, along_x = np.gradient(smooth, rays[1, 0, 1] - rays[0, 0, 1], rays[0, 1, 0] - rays[0, 0, 0])
    planes = np.dstack([along_x, along_y, smooth - along_x * rays[..., 0] - along_y * rays[..., 1]])
    return (inverse > 0) & (planes @ down > _FACING_COSINE * np.linalg.norm(planes, axis=2))
