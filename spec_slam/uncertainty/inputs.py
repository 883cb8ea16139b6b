"""What the network is fed, in training and at run time alike."""

import cv2
import numpy as np

from spec_slam.geometry.poses import Array

CHANNELS = 6
_AREA_PX, _STRIDE_PX = 256 * 192, 16


def input_size(width: int, height: int) -> tuple[int, int]:
    """Every image is seen at about the same number of pixels, so the cost is fixed."""
    scale = (_AREA_PX / (width * height)) ** 0.5 / _STRIDE_PX
    return max(1, round(width * scale)) * _STRIDE_PX, max(1, round(height * scale)) * _STRIDE_PX


def shrink(image: Array, depth_m: Array | None, size: tuple[int, int]) -> tuple[Array, Array]:
    """RGB and depth at `size`, whether or not colour and depth were given."""
    while image.shape[1] >= 3 * size[0]:  # averaging areas is quick only for whole factors
        image = cv2.resize(image, None, fx=0.5, fy=0.5)
    small = cv2.resize(image, size)
    rgb = small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    if depth_m is None:
        return rgb, np.zeros(size[::-1], np.float32)
    depth_m = cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return rgb, np.where(np.isfinite(depth_m), depth_m, 0)


def as_tensor(rgb: Array, depth_m: Array, mismatch: Array | None = None) -> Array:
    """Channels first: colour, inverse depth (in which planes are ramps), where there is depth, and the mismatch."""
    tensor = np.empty((CHANNELS, *depth_m.shape), np.float32)
    # A gamma that brings the mean to mid-grey makes dark and linear images look alike, and keeps white white.
    gamma = np.clip(np.log(0.42) / np.log((rgb[::4, ::4].mean() + 1) / 257), 0.5, 1.2)
    tensor[:3] = cv2.LUT(rgb, (4 * np.linspace(0, 1, 256) ** gamma - 1.8).astype(np.float32)).transpose(2, 0, 1)
    tensor[4] = depth_m > 0
    tensor[3] = tensor[4] * (4 / np.maximum(depth_m, 0.4) - 1.5)
    tensor[5] = 0 if mismatch is None else cv2.resize(mismatch, depth_m.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return tensor
