"""The rail at the foot of a pane, which is too low to count as an obstacle."""

import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.reflectors.openings import Opening

SILL = np.dtype([("along_m", "f4"), ("raised", "?")])
_HEIGHT_M, _BEFORE_M, _STEP_M, _RANGE_M = 0.045, 0.25, 0.1, 4.5


def sample_sill(
    camera: Camera, inverse_depth_per_m: Array, T_map_camera: Array, floor_m: float, opening: Opening
) -> Array:
    """Of SILL, where the floor just before the opening is in plain view. That floor is the standard of height."""
    (along, out), along_m = opening.axes, np.arange(_STEP_M, opening.length_m - _STEP_M, _STEP_M)
    heights_m, camera_height_m = np.full((2, len(along_m)), np.nan), T_map_camera[2, 3] - floor_m
    for row, (before_m, up_m) in enumerate(((_BEFORE_M, 0.0), (0.0, _HEIGHT_M))):
        feet_m = opening.start_m + np.outer(along_m, along) + before_m * out
        points = transform(invert(T_map_camera), np.column_stack([feet_m, np.full(len(feet_m), floor_m + up_m)]))
        pixels = camera.project(points)
        shown = camera.contains(pixels, 1) & (points[:, 2] < _RANGE_M)
        x, y = pixels[shown].round().astype(int).T
        nearness = np.maximum(inverse_depth_per_m[y, x] * points[shown, 2], 0.1)
        heights_m[row, shown] = camera_height_m - (camera_height_m - up_m) / nearness
    known = (np.abs(heights_m[0]) < _HEIGHT_M) & (heights_m[1] < 3 * _HEIGHT_M)
    samples = np.zeros(known.sum(), SILL)
    samples["along_m"], samples["raised"] = along_m[known], (heights_m[1] - heights_m[0])[known] > 0.6 * _HEIGHT_M
    return samples
