"""The finish of the mapped surfaces, a small patch at a time."""

from dataclasses import dataclass

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.messages import Message

UNKNOWN, MATTE, GLOSSY, MIRROR = range(4)
FINISH_RGB = np.array([(90, 90, 90), (215, 200, 170), (60, 170, 255), (255, 60, 200)], np.uint8)

PATCH = np.dtype([("position_m", "f4", 3), ("radius_m", "f4"), ("finish", "u1"), ("confidence", "f4")])


@dataclass(frozen=True)
class ShinyPatches(Message):
    """Replaces those that the map has. Each lies in the camera frame of a snapshot that saw it."""

    snapshot_ids: Array
    patches: Array
