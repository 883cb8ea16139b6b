"""What stands in a robot's way in one view: obstacles and drops, without the floor and its reflections."""

from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.config import DenseConfig
from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.dense.levels import find_levels
from spec_slam.mappers.dense.scan import clean
from spec_slam.types.materials import PATCH
from spec_slam.types.segments import MIRROR
from spec_slam.types.snapshot import Snapshot

RANGE_M = 4.0
BEARING_STEP_RAD = np.pi / 360
_DROP_MARK_M = 0.1  # above the lowest obstacle
_VOXEL_M, _REFLECTOR_STEP_M = 0.05, 0.005
_SPECK = np.ones((2, 2), np.uint8)


class Obstacles(NamedTuple):
    points_m: Array
    """In the robot's frame. A drop is marked by points above where its floor is missing."""
    seen_m: Array
    """A sample of all that was seen, floor included."""

    def thinned(self) -> Array:
        """One point for each voxel."""
        keys = np.floor(self.points_m / _VOXEL_M).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        return self.points_m[np.unique(keys, return_index=True)[1]]

    def ranges_m(self, origin_m: Array) -> Array:
        """For each bearing from -pi on: the nearest obstacle; infinity if there is none; NaN if nothing was seen."""
        ranges_m = np.full(round(2 * np.pi / BEARING_STEP_RAD), np.nan, np.float32)
        for points_m, is_obstacle in ((self.seen_m, False), (self.points_m, True)):
            x, y = (points_m[:, :2] - origin_m[:2]).T
            bins = np.round((np.arctan2(y, x) + np.pi) / BEARING_STEP_RAD).astype(int) % len(ranges_m)
            np.fmin.at(ranges_m, bins, np.hypot(x, y).astype(np.float32) if is_obstacle else np.float32(np.inf))
        return ranges_m


def find_obstacles(snapshot: Snapshot, T_base_camera: Array, config: DenseConfig, reflectors: Array) -> Obstacles:
    """`T_base_camera` is the snapshot's pose on a robot whose frame is on the floor. The reflectors are in it too."""
    rays, down = snapshot.rays(), -T_base_camera[2, :3]
    read = snapshot.dense_inverse_depth_per_m()
    levels = find_levels(rays, read, snapshot.noise_per_m, down)
    scan = clean(snapshot, T_base_camera, levels, 0.0, np.zeros(0, PATCH), reflectors[reflectors["kind"] == MIRROR])
    scan.floor = scan.floor if scan.floor.any() else down / T_base_camera[2, 3]
    expected = rays @ scan.floor.astype(np.float32)
    # A reading that the network doubts may still be a steel cart, so above the floor it counts.
    depth_m = np.where(scan.depth_m > 0, scan.depth_m, (read > expected) * (read > 0) / np.maximum(read, 1e-3))
    standing, sunken = scan.hazards(depth_m, config.min_height_m, config.max_height_m)
    standing, sunken = _without_specks(standing & (depth_m < RANGE_M)), _without_specks(sunken)
    drops_m = transform(T_base_camera, rays[sunken] / expected[sunken, None])
    drops_m[:, 2] = config.min_height_m + _DROP_MARK_M
    points_m = transform(T_base_camera, rays[standing] * depth_m[standing, None])
    seen = depth_m[::8] > 0
    return Obstacles(
        np.vstack([points_m, drops_m, *(_along(each, config) for each in reflectors)]),
        transform(T_base_camera, rays[::8][seen] * depth_m[::8][seen, None]),
    )


def _along(reflector: Array, config: DenseConfig) -> Array:
    start_m, end_m = reflector["ends_m"]
    points_m = np.linspace(start_m, end_m, 2 + int(np.linalg.norm(end_m - start_m) / _REFLECTOR_STEP_M))
    points_m[:, 2] = config.min_height_m + _DROP_MARK_M
    return points_m[np.linalg.norm(points_m, axis=1) < RANGE_M]


def _without_specks(pixels: Array) -> Array:
    return cv2.erode(pixels.view(np.uint8), _SPECK) > 0
