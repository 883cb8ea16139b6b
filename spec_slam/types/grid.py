"""An occupancy grid."""

from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.geometry.poses import Array

UNKNOWN, FREE, OCCUPIED = -1, 0, 100


@dataclass(frozen=True)
class Grid:
    cells: Array
    """int8. Rows go along the map's y, and columns along its x."""
    cell_m: float
    origin_m: Array
    """The outer corner of the first cell. Its z is the floor's."""

    def at(self, points_m: Array) -> Array:
        """The cells under these points."""
        x, y = np.floor((points_m[:, :2] - self.origin_m[:2]) / self.cell_m).astype(int).T
        inside = (x >= 0) & (y >= 0) & (x < self.cells.shape[1]) & (y < self.cells.shape[0])
        return np.where(inside, self.cells[y * inside, x * inside], UNKNOWN)

    def corners_m(self) -> Array:
        """The centres of the first and the last cell."""
        return self.origin_m[:2] + self.cell_m * np.array([(0.5, 0.5), np.subtract(self.cells.shape[::-1], 0.5)])

    def covering(self, points_m: Array) -> "Grid":
        """Grown by unknown cells until it has those points."""
        cells = np.floor((points_m[:, :2] - self.origin_m[:2]) / self.cell_m).astype(int)
        before, after = -cells.min(0, initial=0), np.maximum(cells.max(0, initial=0) + 1 - self.cells.shape[::-1], 0)
        padded = np.pad(self.cells, np.column_stack([before, after])[::-1], constant_values=UNKNOWN)
        return Grid(padded, self.cell_m, self.origin_m - self.cell_m * np.append(before, 0))

    def cropped(self) -> "Grid":
        x, y, width, height = cv2.boundingRect((self.cells != UNKNOWN).view(np.uint8))
        cells = self.cells[y : y + max(height, 1), x : x + max(width, 1)].copy()
        return Grid(cells, self.cell_m, self.origin_m + self.cell_m * np.array([x, y, 0]))

    def picture(self) -> Array:
        """With y up, in map_server's greys."""
        greys = np.full(256, 205, np.uint8)
        greys[[FREE, OCCUPIED]] = 254, 0
        return cv2.LUT(self.cells[::-1].view(np.uint8), greys)
