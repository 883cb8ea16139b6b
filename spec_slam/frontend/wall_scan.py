"""A keyframe's planar scan of walls and pillars, which look the same at night and from behind."""

import cv2
import numpy as np

from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.geometry.camera import at_unit_depth
from spec_slam.geometry.poses import Array
from spec_slam.solvers.wall_plan import WallScan
from spec_slam.types.frame import is_above_floor
from spec_slam.types.messages import WALL_POINT
from spec_slam.types.snapshot import DEPTH_NOISE_PER_M

_COLUMNS, _ROWS, _UPPER_SHARE = 96, 14, 0.45
_COLOUR_HEIGHT_M = 1.2


def scan_walls(prepared: PreparedFrame) -> Array:
    camera, T_base_camera = prepared.camera, prepared.frame.T_base_camera
    if T_base_camera is None or not is_above_floor(T_base_camera):
        return np.zeros(0, WALL_POINT)
    down, height_m = -T_base_camera[2, :3], T_base_camera[2, 3]
    grid = np.meshgrid(np.linspace(4, camera.width - 5, _COLUMNS), np.linspace(4, _UPPER_SHARE * camera.height, _ROWS))
    rays = camera.rays(np.dstack(grid).reshape(-1, 2))
    inverse = prepared.depth.planes(rays).inverse_depth_per_m.reshape(_ROWS, _COLUMNS)
    points = WallScan.of(
        at_unit_depth(rays).reshape(_ROWS, _COLUMNS, 3), inverse, DEPTH_NOISE_PER_M, down, height_m
    ).points_m
    # At one height, so that another visit samples the same spot.
    pixels = camera.project(points + np.outer(height_m - points @ down - _COLOUR_HEIGHT_M, down))
    small = cv2.resize(prepared.frame.image[::2, ::2], (_COLUMNS // 2,) * 2, interpolation=cv2.INTER_AREA)
    x, y = (np.nan_to_num(pixels) / [camera.width, camera.height] * len(small)).clip(0, len(small) - 1).astype(int).T
    walls = np.zeros(len(points), WALL_POINT)
    walls["position_m"], walls["rgb"] = points, np.atleast_3d(small)[y, x]
    return walls
