"""What is worked out from all the snapshots before any is fused: floors, storeys, the way travelled and reflectors."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.dense.levels import Level, find_levels
from spec_slam.mappers.dense.scan import MOST_NOISE_M
from spec_slam.mappers.dense.storeys import local_floors_m, storeys_of
from spec_slam.mappers.reflectors.finder import Clues, Station, find_reflectors
from spec_slam.types.segments import no_segments
from spec_slam.types.snapshot_cache import SnapshotCache

_SAME_DOWN_COSINE = np.cos(0.03)
_LONGEST_STEP_M, _LONGEST_STEP_NS = 1.0, 20e9


class Outline(NamedTuple):
    down: Array
    levels: list[Level]
    typical_depth_m: float
    sample_m: Array


class Survey:
    """Its dictionaries are by the ids of the snapshots that have arrived, oldest first."""

    def __init__(self, cache: SnapshotCache) -> None:
        self._cache, self._clues = cache, dict[int, Clues]()
        self.outlines: dict[int, Outline] = {}
        self.floors_m: dict[int, float] = {}
        self.storeys: dict[int, int] = {}
        self.previous: dict[int, int] = {}
        """The snapshot from which the camera went straight to each, if there is one."""

    def update(self) -> None:
        cache = self._cache
        self.outlines = {key: self._outline(key) for key in cache.poses if key in cache.snapshots}
        keys, views = list(self.outlines), [(cache.poses[key], each.levels) for key, each in self.outlines.items()]
        floors_m = local_floors_m(views, any(cache.snapshots[key].is_mounted for key in keys[:1]))
        self.floors_m = dict(zip(keys, floors_m.tolist(), strict=True))
        positions_m = np.reshape([pose[:3, 3] for pose, _ in views], (-1, 3))
        self.storeys = dict(zip(keys, storeys_of(positions_m, floors_m), strict=True))
        self.previous = {key: before for before, key in pairwise(keys) if self._is_step(before, key)}

    def sample_m(self) -> Array:
        """Of all the surfaces, in the map frame."""
        return np.vstack([transform(self._cache.poses[key], each.sample_m) for key, each in self.outlines.items()])

    def reflectors(self) -> Array:
        cache, found = self._cache, [no_segments()]
        self._clues = {key: self._clues.get(key) or self._clues_of(key) for key in self.outlines}
        for storey in set(self.storeys.values()):
            keys = [key for key, own in self.storeys.items() if own == storey]
            stations = [Station(cache.snapshots[k], cache.poses[k], self.floors_m[k], self._clues[k]) for k in keys]
            steps_m = [[cache.poses[each][:3, 3] for each in (self.previous.get(key, key), key)] for key in keys]
            found.append(find_reflectors(stations, np.array(steps_m)))
        return np.concatenate(found)

    def _is_step(self, before: int, key: int) -> bool:
        poses, snapshots = self._cache.poses, self._cache.snapshots
        is_near = np.linalg.norm((poses[key] - poses[before])[:3, 3]) < _LONGEST_STEP_M
        return bool(is_near and 0 <= snapshots[key].stamp_ns - snapshots[before].stamp_ns < _LONGEST_STEP_NS)

    def _clues_of(self, key: int) -> Clues:
        camera_height_m = self._cache.poses[key][2, 3] - self.floors_m[key]
        return Clues.of(self._cache.snapshots[key], self.outlines[key].down, camera_height_m)

    def _outline(self, key: int) -> Outline:
        down, snapshot, known = -self._cache.poses[key][2, :3], self._cache.snapshots[key], self.outlines.get(key)
        if known and known.down @ down > _SAME_DOWN_COSINE:
            return known
        self._clues.pop(key, None)
        inverse = snapshot.dense_inverse_depth_per_m()
        readings = inverse[::8, ::8][inverse[::8, ::8] > 0]
        depth_m = 1 / float(np.median(readings)) if len(readings) else 0.0
        is_near = inverse[::16, ::16] > np.sqrt(snapshot.noise_per_m / MOST_NOISE_M)
        sample_m = snapshot.rays()[::16, ::16][is_near] / inverse[::16, ::16][is_near, None]
        return Outline(down, find_levels(snapshot.rays(), inverse, snapshot.noise_per_m, down), depth_m, sample_m)
