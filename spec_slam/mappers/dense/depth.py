"""One frame's depth without its false readings, for a costmap. It needs no map and no pose."""

import cv2
import numpy as np

from spec_slam.geometry.planes import nearest_ground
from spec_slam.geometry.poses import Array
from spec_slam.mappers.dense.gaps import Gaps, grown
from spec_slam.types.frame import Frame
from spec_slam.types.snapshot import DEPTH_NOISE_PER_M, pixel_rays
from spec_slam.uncertainty.trust import depth_is_faulty, is_glossy

_SIZE = 320, 240


def cleaned_depth_m(frame: Frame, mask: Array) -> Array:
    """Float32, with NaN for what is missing or distrusted, as in REP 118. `mask` has the network's two layers."""
    assert frame.depth_m is not None
    depth_m = np.where(np.isfinite(frame.depth_m) & (frame.depth_m > 0), frame.depth_m, np.nan).astype(np.float32)
    camera, (view_dependence, depth_fault) = frame.camera.resized(*_SIZE), cv2.split(cv2.resize(mask, _SIZE))
    read = np.nan_to_num(1 / cv2.resize(depth_m, _SIZE, interpolation=cv2.INTER_NEAREST_EXACT))

    def enlarged(small: Array) -> Array:
        return cv2.resize(small.astype(np.float32), depth_m.shape[::-1])

    distrusted = depth_is_faulty(enlarged(depth_fault))
    if (ground := nearest_ground(pixel_rays(camera), read)) is not None:
        gaps = Gaps(camera, pixel_rays(camera), read, DEPTH_NOISE_PER_M, ground)
        # The ground may be a table with obstacles beyond it, so only what shines, or has a twin above, goes.
        ghosts = grown(gaps.ghosts(is_glossy(view_dependence), is_floor=False) | gaps.twinned(), 2)
        excess = enlarged(gaps.expected) - 1 / depth_m
        distrusted = (np.abs(excess) > enlarged(gaps.tolerance)) & (distrusted | (excess > 0) & (enlarged(ghosts) > 0))
    depth_m[distrusted] = np.nan
    return depth_m
