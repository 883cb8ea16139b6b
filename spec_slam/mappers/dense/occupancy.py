"""Which cells a robot can drive on. Obstacles are kept in 3D, so that a ray over a low one does not clear it."""

import math
from itertools import product

import cv2
import numpy as np

from spec_slam.config import DenseConfig
from spec_slam.errors import OutputError
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.geometry.vectors import moved, vector
from spec_slam.mappers.dense.scan import Scan, pixel_of
from spec_slam.runtime.jit import kernel
from spec_slam.types.grid import FREE, OCCUPIED, UNKNOWN, Grid

_TILE, _LAYER_M = 64, 0.1
_HIT, _MISS, _SUREST, _EMPTIEST = 3, 2, 6, -3  # so one sighting does not fill a voxel that was seen empty
_FILLED, _OPEN, _SUNKEN, _DROP, _READ = range(1, 6)  # what is known of a cell's floor; the higher stands
_MOST_NOISE_M, _MOST_CLEARING_NOISE_M = 0.07, 0.15
_LEAST_HIT_PX = 3
_MOST_CELLS = 400_000_000


class Occupancy:
    def __init__(self, config: DenseConfig, floor_m: float) -> None:
        self._config, self._floor_m = config, floor_m
        self._layers = math.ceil((config.max_height_m - config.min_height_m) / _LAYER_M)
        self._tiles: dict[tuple[int, ...], Array] = {}
        """Each is y, x, layer: the odds of an obstacle; and in the last layer, what is known of the floor."""

    def fuse(self, scan: Scan) -> None:
        if not scan.floor.any():
            return
        config, T_camera_map = self._config, invert(scan.T_map_camera)
        standing, sunken = scan.hazards(scan.depth_m, config.min_height_m, config.max_height_m)
        hits, sunken = (
            self._hits(scan, standing),
            cv2.erode((sunken & scan.is_open).view(np.uint8), np.ones((3, 3), np.uint8)) > 0,
        )
        tile_m, (x_m, y_m) = _TILE * config.cell_m, scan.T_map_camera[:2, 3]
        reach_m = scan.depth_m.max() * np.linalg.norm(scan.rays[0, 0])
        # Cells lie on the floor as this scan sees it: each axis of the map slides along z until it does.
        axes, z_axis = T_camera_map[:3], T_camera_map[:3, 2]
        axes = axes - np.outer(z_axis, scan.floor @ axes - [0, 0, 0, 1]) / (scan.floor @ z_axis)
        steps_m = np.array([*config.cell_m * axes.T[:2], z_axis])
        sizes_m = float(config.cell_m), float(config.min_height_m)
        floor = np.select(
            [scan.is_safe & ~scan.is_filled, sunken, scan.is_open, scan.is_safe], [_READ, _SUNKEN, _OPEN, _FILLED]
        )
        depth_m = (scan.depth_m * ~scan.is_filled).astype(np.float32)
        is_void = scan.is_void & ~scan.is_filled
        nearest_m = cv2.erode(np.where(is_void, np.float32(np.inf), depth_m), np.ones((5, 5), np.uint8))
        readings = np.dstack([depth_m - is_void, floor.astype(np.float32), nearest_m])
        spans = (
            range(math.floor((at - reach_m) / tile_m), math.floor((at + reach_m) / tile_m) + 1) for at in (x_m, y_m)
        )
        for key in product(*spans):
            tile = self._tile(key)
            x, y, layer = hits[(hits[:, :2] // _TILE == key).all(1)].T
            before = tile[y % _TILE, x % _TILE, layer]
            corner_m = axes @ [*(np.array(key) * tile_m + config.cell_m / 2), 0, 1]
            _clear_rays(tile, corner_m, steps_m, scan.camera.parameters, readings, scan.noise_per_m, *sizes_m)
            tile[y % _TILE, x % _TILE, layer] = np.minimum(before + _HIT, _SUREST)
            if not tile.any():
                del self._tiles[key]

    def drive(self, start_m: Array, end_m: Array, half_width_m: float, clears: bool) -> None:
        """The floor is there all along this way. With `clears`, nothing stands on it either."""
        cell_m = self._config.cell_m
        first, last = np.minimum(start_m, end_m)[:2] - half_width_m, np.maximum(start_m, end_m)[:2] + half_width_m
        cells = np.mgrid[tuple(slice(int(a // cell_m), int(b // cell_m) + 1) for a, b in zip(first, last, strict=True))]
        offsets_m, way_m = (cells.reshape(2, -1).T + 0.5) * cell_m - start_m[:2], (end_m - start_m)[:2]
        beside_m = offsets_m - np.outer(np.clip(offsets_m @ way_m / (way_m @ way_m + 1e-9), 0, 1), way_m)
        for x, y in cells.reshape(2, -1).T[np.linalg.norm(beside_m, axis=1) <= half_width_m].tolist():
            column = self._tile((x // _TILE, y // _TILE))[y % _TILE, x % _TILE]
            if clears:
                column[:-1], column[-1] = _EMPTIEST, _READ
            else:
                column[-1] = max(column[-1], _FILLED)

    def grid(self) -> Grid:
        keys, cell_m = np.array(list(self._tiles) or [(0, 0)]), self._config.cell_m
        first, (width, height) = keys.min(0), _TILE * (np.ptp(keys, axis=0) + 1)
        if width * height > _MOST_CELLS:
            raise OutputError(f"the grid would be {width} x {height} cells, over {_MOST_CELLS:,}; raise dense.cell_m")
        cells = np.full((height, width), UNKNOWN, np.int8)
        for key, tile in self._tiles.items():
            x, y = _TILE * (key - first)
            # Only floor that was seen is free: rays pass over a staircase just as they do over a floor.
            unblocked = np.where(np.isin(tile[..., -1], (_FILLED, _READ)), FREE, UNKNOWN)
            is_blocked = (tile[..., :-1] > 0).any(2) | (tile[..., -1] == _DROP)
            cells[y : y + _TILE, x : x + _TILE] = np.where(is_blocked, OCCUPIED, unblocked)
        return Grid(cells, cell_m, np.array([*(first * _TILE * cell_m), self._floor_m])).cropped()

    def _tile(self, key: tuple[int, ...]) -> Array:
        if key not in self._tiles:
            self._tiles[key] = np.zeros((_TILE, _TILE, self._layers + 1), np.int8)
        return self._tiles[key]

    def _hits(self, scan: Scan, standing: Array) -> Array:
        """Rows of x, y and layer."""
        config, sharp = self._config, standing & (scan.noise_per_m * scan.depth_m**2 < _MOST_NOISE_M)
        points_m, heights_m = scan.rays[sharp] * scan.depth_m[sharp, None], scan.heights_m(scan.depth_m)[sharp]
        origin = np.floor(scan.T_map_camera[:2, 3] / config.cell_m).astype(np.int64) - (1 << 15)
        cells = np.floor(transform(scan.T_map_camera, points_m)[:, :2] / config.cell_m).astype(np.int64) - origin
        layers, shape = ((heights_m - config.min_height_m) / _LAYER_M).astype(np.int64), (1 << 16,) * 3
        voxels, counts = np.unique(np.ravel_multi_index((*cells.T, layers), shape), return_counts=True)
        return np.column_stack(np.unravel_index(voxels[counts >= _LEAST_HIT_PX], shape)) + np.append(origin, 0)


@kernel
def _clear_rays(
    tile: Array,
    corner_m: Array,
    steps_m: Array,
    pinhole: Array,
    readings: Array,
    noise_per_m: float,
    cell_m: float,
    lowest_m: float,
) -> None:
    """Notes the floor that is in view, and weakens each voxel that a ray passes through.

    What lies above an empty voxel and cannot be seen goes with it, as a person's head does with their legs.
    """
    floor, farthest_m = tile.shape[2] - 1, math.sqrt(_MOST_CLEARING_NOISE_M / noise_per_m)
    widest = max(pinhole[2], readings.shape[1] - pinhole[2]) / pinhole[0]
    for j in range(_TILE):
        for i in range(_TILE):
            foot = moved(moved(vector(corner_m), vector(steps_m[0]), i), vector(steps_m[1]), j)
            u, v = pixel_of(foot, pinhole, readings)
            if u >= 0:
                known, seen = tile[j, i, floor], readings[v, u, 1]
                tile[j, i, floor] = _DROP if known == seen == _SUNKEN else max(known, seen)
            top = moved(foot, vector(steps_m[2]), lowest_m + floor * _LAYER_M)
            is_beside = (
                min(foot[0] - widest * foot[2], top[0] - widest * top[2]) > 0
                or max(foot[0] + widest * foot[2], top[0] + widest * top[2]) < 0
            )
            if is_beside or min(foot[2], top[2]) > farthest_m:
                continue
            is_missed = is_bare = was_filled = False
            for layer in range(floor):
                point, odds = moved(foot, vector(steps_m[2]), lowest_m + (layer + 0.5) * _LAYER_M), tile[j, i, layer]
                (u, v), sigma_m = pixel_of(point, pinhole, readings), noise_per_m * point[2] ** 2
                if u >= 0 and readings[v, u, 0] > 0:
                    beyond_m = point[2] + cell_m + 2 * sigma_m
                    is_missed = readings[v, u, 0] > beyond_m and sigma_m < _MOST_NOISE_M
                    is_bare = readings[v, u, 2] > beyond_m and sigma_m < _MOST_CLEARING_NOISE_M
                elif u >= 0 and readings[v, u, 0] < 0:
                    is_missed = is_missed and is_bare  # it gave depth before, and now only the floor behind it does
                else:
                    is_missed = is_missed and was_filled
                if odds > 0 and is_missed:
                    tile[j, i, layer] = max(odds - (_HIT if is_bare else _MISS), 0)
                elif odds <= 0 and is_bare:
                    tile[j, i, layer] = max(odds - _MISS, _EMPTIEST)
                was_filled = odds > 0
