"""What the rest of a surface does to the light on one part of it: shadows, and interreflection."""

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.photometric.relief import filled
from spec_slam.runtime.jit import allocating_kernel

_FACETS = 1200


@allocating_kernel
def shadowed(heights_px: Array, mask: Array, light: Array) -> Array:
    dark, across = np.zeros(mask.shape, np.bool_), np.hypot(light[0], light[1]) + 1e-9
    top_px = heights_px.max()
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            for step in range(2, max(mask.shape) * mask[row, column]):
                y, x = round(row - step * light[1] / across), round(column + step * light[0] / across)
                ray_px = heights_px[row, column] + step * light[2] / across + 1
                if ray_px > top_px or not (0 <= y < mask.shape[0] and 0 <= x < mask.shape[1]):
                    break
                if mask[y, x] and heights_px[y, x] > ray_px:
                    dark[row, column] = True
                    break
    return dark


def bounced(values: Array, normals: Array, heights_px: Array, mask: Array) -> Array:
    """What reaches each pixel from the others, for each light: K X, with the form factors K between coarse facets.

    X is what was photographed, so this is every bounce of X = (I - P K)^-1 Xs without the inverse.
    """
    stride = int(np.sqrt(mask.sum() / _FACETS)) + 1
    coarse = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    shown, numbers = mask[coarse], (mask.cumsum() - 1).reshape(mask.shape)[coarse]
    rows, columns = np.indices(mask.shape)
    points, facing = np.dstack([columns, -rows, heights_px])[coarse][shown], normals[coarse][shown]
    offsets, areas = points - points[:, None], stride**2 / np.maximum(facing[:, 2], 0.25)
    leaving, arriving = np.einsum("ijk,ik->ij", offsets, facing), -np.einsum("ijk,jk->ij", offsets, facing)
    factors = np.maximum(leaving, 0) * np.maximum(arriving, 0) * areas / np.pi / ((offsets**2).sum(2) + areas) ** 2
    factors /= np.maximum(factors.sum(1, keepdims=True) / 0.8, 1)  # facets that hide one another count twice
    received = np.zeros((*shown.shape, values.shape[1]), np.float32)
    received[shown] = factors @ values[numbers[shown]]
    layers = filled(received, shown).transpose(2, 0, 1)
    return np.array([cv2.resize(np.ascontiguousarray(layer), mask.shape[::-1])[mask] for layer in layers]).T
