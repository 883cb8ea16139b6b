"""ORB features, spread over the image and chosen by corner strength and trust together."""

import math
from itertools import repeat

import cv2
import numpy as np

from spec_slam.frontend.image.corners import cell_peaks
from spec_slam.frontend.image.pyramid import Pyramid
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel
from spec_slam.types.messages import PATCH_PX
from spec_slam.uncertainty.network import Mask
from spec_slam.uncertainty.trust import prior_slide_px2, trust

CORNER = np.dtype([("pixel", "f8", 2), ("level", "i8"), ("score", "f4"), ("descriptor", "u8", 4)])

_HALF_PATCH = PATCH_PX // 2
_ORB_PATCH_PX = 31.0
_CELLS = 420
_ORB = cv2.ORB.create(nlevels=1, edgeThreshold=0)


def detect(pyramid: Pyramid, mask: Mask) -> Array:
    """The best corner of each grid cell of each level. A level's cells cover as many of its pixels as any other's."""
    inner_px = np.subtract(pyramid.levels[0].shape, 2 * PATCH_PX)  # the coarser levels lose this much to their margins
    cell_px = max(10, round(math.sqrt(inner_px.prod() / _CELLS)))
    trusted = trust(prior_slide_px2(mask.layers[..., 0])).astype(np.float32)
    found = []
    for level, image in enumerate(pyramid.levels):
        peaks = cell_peaks(image, trusted, cell_px, _HALF_PATCH)
        if not len(peaks):
            continue
        angles_deg = _orientations_deg(image, peaks[:, :2].astype(np.int64))
        keypoints = list(map(cv2.KeyPoint, *peaks.T[:2].tolist(), repeat(_ORB_PATCH_PX), angles_deg.tolist()))
        corners = np.zeros(len(peaks), CORNER)
        corners["pixel"], corners["level"], corners["score"] = (
            pyramid.from_level(peaks[:, :2], level),
            level,
            peaks[:, 2],
        )
        corners["descriptor"] = _ORB.compute(image, keypoints)[1].view(np.uint64)
        found.append(corners)
    return np.concatenate(found) if found else np.zeros(0, CORNER)


def cut_patches(pyramid: Pyramid, corners: Array) -> Array:
    levels = corners["level"].copy()
    centres = np.rint(pyramid.to_level(corners["pixel"], levels)).astype(np.int64)
    return _cut(pyramid.levels, levels, centres - _HALF_PATCH)


@allocating_kernel
def _cut(images: tuple[Array, ...], levels: Array, top_lefts: Array) -> Array:
    patches = np.empty((len(levels), PATCH_PX, PATCH_PX), np.uint8)
    for i in range(len(levels)):
        image = images[levels[i]][top_lefts[i, 1] :, top_lefts[i, 0] :]
        for row in range(PATCH_PX):
            for column in range(PATCH_PX):
                patches[i, row, column] = image[row, column]
    return patches


@allocating_kernel
def spread_out(pixels: Array, taken: Array, radius_px: float, width: int, height: int, count: int) -> Array:
    """Indices of the first `count` pixels that keep about `radius_px` from those taken, and from each other."""
    step = radius_px / 2
    occupied = np.zeros((int(height / step) + 5, int(width / step) + 5), np.bool_)
    chosen, total = np.empty(len(pixels), np.int64), 0
    for index in range(-len(taken), len(pixels)):
        pixel = taken[index] if index < 0 else pixels[index]
        column, row = int(pixel[0] / step) + 2, int(pixel[1] / step) + 2
        if index >= 0:
            if total >= count or occupied[row, column]:
                continue
            chosen[total], total = index, total + 1
        for down in range(-2, 3):
            for across in range(-2, 3):
                occupied[row + down, column + across] |= abs(down) + abs(across) < 3
    return chosen[:total]


@allocating_kernel
def _orientations_deg(image: Array, pixels: Array) -> Array:
    """Towards the intensity centroid of a disc, as ORB defines it."""
    angles = np.empty(len(pixels))
    for index in range(len(pixels)):
        x, y = pixels[index, 0], pixels[index, 1]
        radius = min(15, x, y, image.shape[1] - 1 - x, image.shape[0] - 1 - y)
        moment_x = moment_y = 0
        for dy in range(-radius, radius + 1):
            reach = int(math.sqrt(radius * radius - dy * dy))
            line = image[y + dy, x - reach : x + reach + 1]
            for at in range(len(line)):
                moment_x += (at - reach) * line[at]
                moment_y += dy * line[at]
        angles[index] = math.degrees(math.atan2(moment_y, moment_x)) % 360
    return angles
