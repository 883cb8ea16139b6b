"""A picture of a grid, with the reflectors and the path."""

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.grid import Grid
from spec_slam.types.segments import REFLECTOR_RGB

_PATH_RGB, _SAME_STOREY_M = (30, 160, 70), 2.4


def floor_plan(grid: Grid, reflectors: Array, path_m: Array, side_px: int) -> Array:
    """RGB, with that longest side. When it is shrunk, walls stay."""
    picture, zoom = grid.picture(), side_px / max(grid.cells.shape)
    picture = cv2.erode(picture, np.ones((int(np.ceil(1 / zoom)),) * 2, np.uint8))
    size = [max(1, round(zoom * side)) for side in picture.shape[::-1]]
    picture = cv2.cvtColor(cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_GRAY2RGB)

    def draw(points_m: Array, rgb: list[int], width_px: int) -> None:
        points_m = points_m[np.abs(points_m[:, 2] - grid.origin_m[2] - 1) < _SAME_STOREY_M - 1]
        x, y = zoom * (points_m[:, :2] - grid.origin_m[:2]).T / grid.cell_m
        cv2.polylines(picture, [np.column_stack([x, size[1] - y]).astype(np.int32)], False, rgb, width_px, cv2.LINE_AA)

    draw(path_m, list(_PATH_RGB), 1)
    for each in reflectors:
        draw(each["ends_m"], REFLECTOR_RGB[each["kind"]].tolist(), 3)
    return picture
