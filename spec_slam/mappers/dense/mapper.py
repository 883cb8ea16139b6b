"""The dense mapper: fuses the snapshots in order, and starts again when the back end has moved them."""

import time
from typing import NamedTuple

import numpy as np

from spec_slam.config import DenseConfig
from spec_slam.geometry.poses import Array
from spec_slam.mappers.dense.levels import Level, find_levels, floor_height_m
from spec_slam.mappers.dense.occupancy import Occupancy
from spec_slam.mappers.dense.scan import clean
from spec_slam.mappers.dense.volume import Volume
from spec_slam.types.grid import Grid
from spec_slam.types.mesh import Mesh
from spec_slam.types.snapshot_cache import SnapshotCache

_SAME_DOWN_COSINE = np.cos(0.03)
_SAME_FLOOR_M = 0.05
_VOXEL_PER_DEPTH, _FINEST_VOXEL_M, _COARSER = 0.011, 0.01, 1.5
_MOST_VOLUME_BYTES = 320 << 20
_LEAST_SHIFT_M = 0.02
_MOST_LAG = 5


class _Outline(NamedTuple):
    """What is needed of every snapshot before any can be fused."""

    down: Array
    levels: list[Level]
    typical_depth_m: float


class DenseMapper:
    def __init__(self, config: DenseConfig, cache: SnapshotCache) -> None:
        self._config, self._cache = config, cache
        self._outlines: dict[int, _Outline] = {}
        self._finest_m = _FINEST_VOXEL_M
        self._start(0.0, _FINEST_VOXEL_M)

    @property
    def backlog(self) -> int:
        return len(self._cache.poses.keys() - self._fused.keys())

    @property
    def is_whole(self) -> bool:
        """It lacks at most the last few snapshots."""
        return self.backlog <= min(_MOST_LAG, len(self._fused))

    def update(self, seconds: float = np.inf) -> bool:
        """Stops fusing after that long, and says whether the map has changed."""
        cache, deadline_s = self._cache, time.monotonic() + seconds
        self._outlines = {key: self._outline(key) for key in cache.poses if key in cache.snapshots}
        if changed := self._start_again_if_stale():
            deadline_s = time.monotonic() + seconds
        while (key := next((key for key in self._outlines if key not in self._fused), None)) is not None:
            scan = clean(cache.snapshots[key], cache.poses[key], self._outlines[key].levels, self._floor_m, cache.shiny)
            self._volume.fuse(scan)
            self._occupancy.fuse(scan)
            self._fused[key], changed = cache.poses[key], True
            if self._volume.size_bytes > _MOST_VOLUME_BYTES:
                self._finest_m = self._volume.voxel_m * _COARSER
                self._start(self._floor_m, self._finest_m)
            if time.monotonic() > deadline_s:
                break
        return changed

    @property
    def voxel_m(self) -> float:
        return self._volume.voxel_m

    def start_again(self) -> None:
        self._start(self._floor_m, self.voxel_m)

    def mesh(self) -> Mesh:
        return self._volume.mesh()

    def grid(self) -> Grid:
        return self._occupancy.grid()

    def _start(self, floor_m: float, voxel_m: float) -> None:
        self._floor_m, self._fused = floor_m, dict[int, Array]()
        self._volume, self._occupancy = Volume(voxel_m), Occupancy(self._config, floor_m)

    def _outline(self, key: int) -> _Outline:
        down, snapshot, known = -self._cache.poses[key][2, :3], self._cache.snapshots[key], self._outlines.get(key)
        if known and known.down @ down > _SAME_DOWN_COSINE:
            return known
        inverse = snapshot.dense_inverse_depth_per_m()
        readings = inverse[::8, ::8][inverse[::8, ::8] > 0]
        depth_m = 1 / float(np.median(readings)) if len(readings) else 0.0
        return _Outline(down, find_levels(snapshot.rays(), inverse, snapshot.noise_per_m, down), depth_m)

    def _start_again_if_stale(self) -> bool:
        if not self._outlines:
            self._finest_m, is_stale = _FINEST_VOXEL_M, bool(self._fused)
            if is_stale:
                self._start(0.0, self._finest_m)
            return is_stale
        views = [(self._cache.poses[key], outline.levels) for key, outline in self._outlines.items()]
        floor_m = floor_height_m(views, self._cache.snapshots[next(iter(self._outlines))].is_mounted)
        depth_m = float(np.median([outline.typical_depth_m for outline in self._outlines.values()]))
        voxel_m = max(self._config.voxel_m or _VOXEL_PER_DEPTH * depth_m, self._finest_m)
        voxel_suits = 1 / _COARSER < voxel_m / self._volume.voxel_m < _COARSER
        suits = voxel_suits and abs(floor_m - self._floor_m) < _SAME_FLOOR_M
        if self._fused and suits and self._largest_shift_m(depth_m) < max(voxel_m, _LEAST_SHIFT_M):
            return False
        self._start(floor_m, voxel_m)
        return True

    def _largest_shift_m(self, depth_m: float) -> float:
        """Of what was fused, since then. Infinite once most of that has left the map."""
        poses = self._cache.poses
        shifts = np.array([poses[key] - pose for key, pose in self._fused.items() if key in poses])
        if 2 * len(shifts) < len(self._fused):
            return np.inf
        sides_m = np.array([[depth_m / 2, 0, depth_m, 1], [-depth_m / 2, 0, depth_m, 1]])
        return float(np.linalg.norm(shifts @ sides_m.T, axis=1).max())
