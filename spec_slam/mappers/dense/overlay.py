"""Draws reflectors, objects and the user's edits over what was measured."""

from dataclasses import replace

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.grid import FREE, OCCUPIED, UNKNOWN, Grid
from spec_slam.types.mesh import Mesh
from spec_slam.types.objects import PlacedObject
from spec_slam.types.segments import ERASED, GLASS, REFLECTOR_RGB, RESTORED, UNDECIDED, outlines_m

_THICKNESS_CELLS, _OVERLAP_M = 2.0, 0.05
_BOX_FACES = 12


def overlaid(grid: Grid, reflectors: Array, edits: Array) -> Grid:
    """An undecided opening is not free. Edits come last, and in order."""
    grid = grid.covering(np.concatenate([reflectors["ends_m"], edits["ends_m"]]).reshape(-1, 3))
    measured = grid.cells.copy()
    for each in reflectors:
        cells = _under(grid, each["ends_m"], _THICKNESS_CELLS * grid.cell_m, _OVERLAP_M)
        is_open = (each["kind"] == UNDECIDED) & (measured[cells] != OCCUPIED)
        measured[cells] = np.where(is_open, UNKNOWN, OCCUPIED)
    edited = measured.copy()
    for each in edits:
        cells = _under(grid, each["ends_m"], each["size_m"], 0.0)
        edited[cells] = measured[cells] if each["kind"] == RESTORED else FREE if each["kind"] == ERASED else OCCUPIED
    return replace(grid, cells=edited).cropped()


def with_objects(grid: Grid, objects: list[PlacedObject], lowest_m: float, highest_m: float) -> Grid:
    """Steel and glass give no depth, so an object is an obstacle by its shape. A mere box is too rough for that."""
    for placed in (each for each in objects if len(each.shape.faces) > _BOX_FACES):
        corners_m = placed.mesh().vertices_m[placed.shape.faces]
        heights_m = corners_m[..., 2] - grid.origin_m[2]
        corners_m = corners_m[(heights_m.max(1) > lowest_m) & (heights_m.min(1) < highest_m)]
        grid = grid.covering(corners_m.reshape(-1, 3))
        covered = np.zeros(grid.cells.shape, np.uint8)
        for triangle in np.floor((corners_m - grid.origin_m)[..., :2] / grid.cell_m).astype(np.int32):
            cv2.fillConvexPoly(covered, triangle, (1,))
        grid = replace(grid, cells=np.where(covered, OCCUPIED, grid.cells).astype(grid.cells.dtype))
    return grid


def with_panes(mesh: Mesh, reflectors: Array) -> Mesh:
    """A mirror is in the mesh already, since depth stops at it."""
    faces, rgb = np.array([[0, 1, 2], [0, 2, 3]], np.int32), np.tile(REFLECTOR_RGB[GLASS], (4, 1))
    panes = [Mesh(each.astype(np.float32), faces, rgb) for each in outlines_m(reflectors[reflectors["kind"] == GLASS])]
    return Mesh.joined([mesh, *panes]) if panes else mesh


def _under(grid: Grid, ends_m: Array, width_m: float, overlap_m: float) -> tuple[Array, ...]:
    """Rows and columns of the cells whose centres lie in the strip."""
    (start, end), half = (ends_m[:, :2] - grid.origin_m[:2]) / grid.cell_m - 0.5, width_m / grid.cell_m / 2
    first = np.floor(np.minimum(start, end) - half - 1).astype(int).clip(0)
    last = np.minimum(np.ceil(np.maximum(start, end) + half + 2).astype(int), grid.cells.shape[::-1])
    rows, columns = np.mgrid[first[1] : last[1], first[0] : last[0]]
    way = (end - start) @ [1, 1j]
    local, overlap = (columns + 1j * rows - start @ [1, 1j]) * np.conj(way) / abs(way), overlap_m / grid.cell_m
    inside = (np.abs(local.imag) <= 1.02 * half) & (local.real >= -overlap) & (local.real <= abs(way) + overlap)
    return rows[inside], columns[inside]
