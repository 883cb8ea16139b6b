"""The space around an object that one snapshot's depth saw through."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array

UNBOUNDED = 100.0
"""The end of a ray that gave no reading."""
_CELLS = 128
_MARGIN = 0.25  # of the box


@dataclass(frozen=True)
class FreeSpace:
    camera: Camera
    corner_px: Array
    stride_px: int
    ends: Array
    """The depth up to which each cell of the window is empty; zero where that is unknown."""

    @classmethod
    def of(cls, camera: Camera, ends: Array, box_px: Array) -> Self:
        """Each cell takes the nearest end around it, so that a small error of pose cuts nothing off."""
        size_px = np.ptp(box_px, axis=0).max()
        low_px, high_px = np.maximum(box_px + _MARGIN * size_px * np.array([[-1], [1]]), 0).astype(int)
        stride_px = int((high_px - low_px).max()) // _CELLS + 1
        nearest = cv2.erode(ends.astype(np.float32), np.ones((3, 3), np.uint8))
        cells = nearest[low_px[1] : high_px[1] : stride_px, low_px[0] : high_px[0] : stride_px]
        return cls(camera, low_px, stride_px, cells.astype(np.float16))

    def votes(self, points: Array) -> Array:
        """For each point in the camera's frame, 1 if it is in empty space. A ray with no reading gives half."""
        cells = np.round((self.camera.project(points) - self.corner_px) / self.stride_px)[:, ::-1]
        shown = ((cells >= 0) & (cells < self.ends.shape)).all(1)
        ends = np.zeros(len(points))
        ends[shown] = self.ends[tuple(cells[shown].astype(int).T)]
        return (shown & (points[:, 2] < ends)) * np.where(ends < UNBOUNDED, 1, 0.5)
