"""A picture of a room's depth readings from the side, with its near half cut away."""

from collections.abc import Iterable

import cv2
import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.types.frame import Frame

_WIDTH_PX, _HEIGHT_PX, _PX_PER_M, _PITCH_RAD = 640, 520, 62, 0.3
_GHOST_M, _GHOST_RGB = -0.15, (255, 60, 60)
_FARTHEST_M = 6.0


def cutaway(views: Iterable[tuple[Frame, Array, Array]], caption: str) -> Array:
    """Each view is a frame, its depth and T_world_camera. The floor is at z = 0, and what lies beneath is tinted."""
    picture = np.full((_HEIGHT_PX, _WIDTH_PX, 3), (30, 32, 38), np.uint8)
    nearness = np.full((_HEIGHT_PX, _WIDTH_PX), -99.0)
    cos, sin = np.cos(_PITCH_RAD), np.sin(_PITCH_RAD)
    for frame, depth_m, pose in views:
        known = (depth_m > 0) & (depth_m < _FARTHEST_M)
        x, y, z = transform(pose, frame.camera.pixel_rays()[known] * depth_m[known, None]).T
        rgb = np.where(z[:, None] < _GHOST_M, 0.4 * frame.image[known] + 0.6 * np.array(_GHOST_RGB), frame.image[known])
        column = (_WIDTH_PX / 2 + _PX_PER_M * x).astype(int)
        row, near = (0.56 * _HEIGHT_PX - _PX_PER_M * (z * cos + y * sin)).astype(int), z * sin - y * cos
        shown = np.flatnonzero(
            (column >= 0) & (column < _WIDTH_PX) & (row >= 0) & (row < _HEIGHT_PX) & ((y > -1) | (z < 0.1))
        )
        shown = shown[np.argsort(near[shown])]
        shown = shown[near[shown] > nearness[row[shown], column[shown]]]
        picture[row[shown], column[shown]], nearness[row[shown], column[shown]] = rgb[shown], near[shown]
    return cv2.putText(picture, caption, (16, 32), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (235, 235, 235), 1, cv2.LINE_AA)
