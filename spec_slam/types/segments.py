"""Straight stretches in the floor plan: the reflectors that were found, and the user's edits."""

from dataclasses import dataclass

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.messages import SEGMENT, Message

UNDECIDED, GLASS, MIRROR, WALL, KEEP_OUT, ERASED, RESTORED = range(7)
"""Three kinds of reflector, and four of edit."""
REFLECTOR_NAMES = "undecided", "glass", "mirror"
REFLECTOR_RGB = np.array([(255, 190, 0), (60, 170, 255), (255, 60, 200)], np.uint8)


@dataclass(frozen=True)
class Reflectors(Message):
    """Replaces those that the map has."""

    segments: Array


def no_segments() -> Array:
    return np.zeros(0, SEGMENT)


def outlines_m(reflectors: Array) -> Array:
    """The four corners of each."""
    corners_m = reflectors["ends_m"][:, [0, 1, 1, 0]].astype(float)
    corners_m[:, 2:, 2] += reflectors["size_m"][:, None]
    return corners_m


def frames_m(reflectors: Array) -> Array:
    """Pairs of points: the sides and diagonals of each, for drawing."""
    return outlines_m(reflectors)[:, [0, 1, 1, 2, 2, 3, 3, 0, 0, 2, 1, 3]].reshape(-1, 2, 3)


def crossings(reflector: Array, origins_m: Array, rays_m: Array) -> Array:
    """The share of each ray's length at which it meets the reflector from the front; infinite if it does not."""
    start_m, end_m = reflector["ends_m"]
    along, out = (end_m - start_m)[:2], np.array([end_m[1] - start_m[1], start_m[0] - end_m[0]])
    offsets_m = origins_m - start_m
    ahead, closing = offsets_m[..., :2] @ out, -(rays_m[..., :2] @ out)
    shares = ahead / np.maximum(closing, 1e-9)
    across = (offsets_m[..., :2] @ along + shares * (rays_m[..., :2] @ along)) / (along @ along)
    heights_m = offsets_m[..., 2] + shares * rays_m[..., 2]
    meets = (ahead > 0) & (closing > 0) & (across >= 0) & (across <= 1) & (heights_m > 0)
    return np.where(meets & (heights_m < reflector["size_m"]), shares, np.inf)
