"""Ground that leaves the floor's plane gently, and so is neither an obstacle nor a drop."""

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel

_STEEPEST, _ROUGHNESS_M, _STRIDE_M, _WIDEST_GAP_M = 0.1, 0.03, 0.4, 0.3


@allocating_kernel
def follow_ground(depth_m: Array, heights_m: Array) -> Array:
    """Up each column of the image, from the floor, until it steps or breaks."""
    is_ground = np.zeros(depth_m.shape, np.bool_)
    for column in range(depth_m.shape[1]):
        from_m = height_m = last_m = 0.0
        for row in range(depth_m.shape[0] - 1, -1, -1):
            here_m = depth_m[row, column]
            if here_m == 0:
                continue
            from_m, last_m = from_m or here_m, last_m or here_m
            allowed_m = _ROUGHNESS_M + _STEEPEST * (here_m - from_m)
            if abs(heights_m[row, column] - height_m) > allowed_m or here_m - last_m > _WIDEST_GAP_M:
                break
            is_ground[row, column], last_m = True, here_m
            if here_m - from_m > _STRIDE_M:
                from_m, height_m = here_m, heights_m[row, column]
    return is_ground
