"""Which cells a robot can drive on. Obstacles are kept in 3D, so that a ray over a low one does not clear it."""

import math
from itertools import product

import numpy as np

from spec_slam.config import DenseConfig
from spec_slam.errors import OutputError
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.geometry.vectors import moved, vector
from spec_slam.mappers.dense.scan import Scan, pixel_of
from spec_slam.runtime.jit import kernel
from spec_slam.types.grid import FREE, OCCUPIED, UNKNOWN, Grid

_TILE, _LAYER_M = 64, 0.1
_HIT, _MISS, _SUREST = 3, 2, 6
_FILLED, _OPEN, _READ = 1, 2, 3  # what is known of a cell's floor; the higher stands
_MOST_NOISE_M = 0.07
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
        config, T_camera_map, hits = self._config, invert(scan.T_map_camera), self._hits(scan)
        tile_m, (x_m, y_m) = _TILE * config.cell_m, scan.T_map_camera[:2, 3]
        reach_m = scan.depth_m.max() * np.linalg.norm(scan.rays[0, 0])
        # Cells lie on the floor as this scan sees it: each axis of the map slides along z until it does.
        axes, z_axis = T_camera_map[:3], T_camera_map[:3, 2]
        axes = axes - np.outer(z_axis, scan.floor @ axes - [0, 0, 0, 1]) / (scan.floor @ z_axis)
        steps_m = np.array([*config.cell_m * axes.T[:2], z_axis])
        sizes_m = float(config.cell_m), float(config.min_height_m)
        floor = np.select([scan.is_safe & ~scan.is_filled, scan.is_open, scan.is_safe], [_READ, _OPEN, _FILLED])
        readings = np.dstack([scan.depth_m * ~scan.is_filled, floor]).astype(np.float32)
        spans = (
            range(math.floor((at - reach_m) / tile_m), math.floor((at + reach_m) / tile_m) + 1) for at in (x_m, y_m)
        )
        for key in product(*spans):
            tile = self._tiles.get(key, np.zeros((_TILE, _TILE, self._layers + 1), np.int8))
            x, y, layer = hits[(hits[:, :2] // _TILE == key).all(1)].T
            before = tile[y % _TILE, x % _TILE, layer]
            corner_m = axes @ [*(np.array(key) * tile_m + config.cell_m / 2), 0, 1]
            _clear_rays(tile, corner_m, steps_m, scan.camera.parameters, readings, scan.noise_per_m, *sizes_m)
            tile[y % _TILE, x % _TILE, layer] = np.minimum(before + _HIT, _SUREST)
            if tile.any():
                self._tiles[key] = tile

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
            cells[y : y + _TILE, x : x + _TILE] = np.where(tile[..., :-1].any(2), OCCUPIED, unblocked)
        return Grid(cells, cell_m, np.array([*(first * _TILE * cell_m), self._floor_m])).cropped()

    def _hits(self, scan: Scan) -> Array:
        """Rows of x, y and layer."""
        config, sharp = self._config, (scan.depth_m > 0) & (scan.noise_per_m * scan.depth_m**2 < _MOST_NOISE_M)
        sharp &= ~scan.is_floor
        points_m = scan.rays[sharp] * scan.depth_m[sharp, None]
        heights_m = (1 - points_m @ scan.floor) / np.linalg.norm(scan.floor)
        inside = (heights_m > config.min_height_m) & (heights_m < config.max_height_m)
        origin = np.floor(scan.T_map_camera[:2, 3] / config.cell_m).astype(np.int64) - (1 << 15)
        cells = (
            np.floor(transform(scan.T_map_camera, points_m[inside])[:, :2] / config.cell_m).astype(np.int64) - origin
        )
        layers, shape = ((heights_m[inside] - config.min_height_m) / _LAYER_M).astype(np.int64), (1 << 16,) * 3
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
    """Notes the floor that is in view, and weakens each obstacle that a ray passes through."""
    floor = tile.shape[2] - 1
    for j in range(_TILE):
        for i in range(_TILE):
            for layer in range(floor + 1):
                if tile[j, i, layer] == (_READ if layer == floor else 0):
                    continue
                point = moved(moved(vector(corner_m), vector(steps_m[0]), i), vector(steps_m[1]), j)
                point = moved(point, vector(steps_m[2]), 0.0 if layer == floor else lowest_m + (layer + 0.5) * _LAYER_M)
                (u, v), z, sigma_m = pixel_of(point, pinhole, readings), point[2], noise_per_m * point[2] ** 2
                if u < 0:
                    continue
                if layer == floor:
                    tile[j, i, layer] = max(tile[j, i, layer], readings[v, u, 1])
                elif readings[v, u, 0] > z + cell_m + 2 * sigma_m and sigma_m < _MOST_NOISE_M:
                    tile[j, i, layer] = max(tile[j, i, layer] - _MISS, 0)
