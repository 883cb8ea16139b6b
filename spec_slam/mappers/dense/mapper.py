"""The dense mapper: fuses the snapshots in order, and starts again when the back end has moved them."""

import time
from copy import copy

import numpy as np
from scipy.spatial import KDTree

from spec_slam.config import DenseConfig
from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.dense.movers import Witness, remove_movers
from spec_slam.mappers.dense.occupancy import Occupancy
from spec_slam.mappers.dense.overlay import overlaid, with_objects, with_panes
from spec_slam.mappers.dense.scan import Scan, clean
from spec_slam.mappers.dense.survey import Survey
from spec_slam.mappers.dense.volume import MOST_BYTES, VOXEL_PER_DEPTH, Volume, affordable_voxel_m
from spec_slam.types.grid import Grid
from spec_slam.types.mesh import Mesh
from spec_slam.types.objects import PlacedObject
from spec_slam.types.segments import MIRROR, no_segments
from spec_slam.types.snapshot_cache import SnapshotCache

_SAME_FLOOR_M, _SAME_MIRROR_M = 0.05, 0.15
_FINEST_VOXEL_M, _COARSER = 0.01, 1.5
_LEAST_SHIFT_M = 0.02
_MOST_LAG = 5
_DRAFT_SNAPSHOTS, _DRAFT_STEP = 40, 4
_WITNESSES, _APART_NS = 4, 250_000_000  # snapshots before and after
_SMALLEST_ROBOT_M, _START_M = 0.1, 0.25  # radii
_BLIND_M = 2.0  # the most that the floor is assumed to go on, from the start to where it comes into view


class DenseMapper:
    def __init__(self, config: DenseConfig, cache: SnapshotCache) -> None:
        self._config, self._cache, self._survey = config, cache, Survey(cache)
        self._finest_m, self.reflectors = _FINEST_VOXEL_M, no_segments()
        self._objects: list[PlacedObject] = []
        self._witnesses: dict[int, Witness] = {}
        self._start(_FINEST_VOXEL_M)

    @property
    def backlog(self) -> int:
        return len(self._cache.poses.keys() - self._fused.keys())

    @property
    def is_whole(self) -> bool:
        """It lacks at most the last few snapshots."""
        return self.backlog <= min(_MOST_LAG, len(self._fused))

    def find_reflectors(self) -> None:
        """It takes all the snapshots into account anew. Call `update` afterwards."""
        if self._config.reflectors:
            self._survey.update()
            self.reflectors = self._survey.reflectors()

    def note_objects(self, objects: list[PlacedObject]) -> None:
        self._objects = objects

    def update(self, seconds: float = np.inf) -> bool:
        """Stops fusing after that long, and says whether the map has changed."""
        self._survey.update()
        changed, deadline_s = self._start_again_if_stale(), time.monotonic() + seconds
        while (key := next((key for key in self._survey.outlines if key not in self._fused), None)) is not None:
            self._fuse(key)
            changed = True
            if self._volume.size_bytes > MOST_BYTES:
                self._finest_m = self._volume.voxel_m * _COARSER
                self._start(self._finest_m)
            if time.monotonic() > deadline_s:
                break
        return changed

    @property
    def voxel_m(self) -> float:
        return self._volume.voxel_m

    @property
    def storey(self) -> int:
        """That of the newest snapshot."""
        return next(reversed(self._survey.storeys.values()), 0)

    def draft(self) -> tuple[SnapshotCache, Mesh, float]:
        """A quick mesh from some of the snapshots: those, the mesh, and its voxel."""
        self.update(0)
        keys, volume, some = list(self._survey.outlines), Volume(self.voxel_m), copy(self._cache)
        some.poses = {key: some.poses[key] for key in keys[:: min(_DRAFT_STEP, len(keys) // _DRAFT_SNAPSHOTS + 1)]}
        for key in some.poses:
            volume.fuse(self._scan(key))
        self._start(self.voxel_m)
        return some, volume.mesh(), volume.voxel_m

    def mesh(self) -> Mesh:
        return with_panes(self._volume.mesh(), self.reflectors)

    def grids(self) -> list[Grid]:
        return [self.grid(storey) for storey in range(max(self._survey.storeys.values(), default=0) + 1)]

    def grid(self, storey: int = 0) -> Grid:
        measured = self._occupancies.get(storey, Occupancy(self._config, 0.0)).grid()
        measured = with_objects(measured, self._objects, self._config.min_height_m, self._config.max_height_m)
        return overlaid(measured, self._on(storey, self.reflectors), self._on(storey, self._cache.edits))

    def _on(self, storey: int, segments: Array) -> Array:
        feet_m = [[*self._cache.poses[key][:2, 3], floor_m] for key, floor_m in self._survey.floors_m.items()]
        if not feet_m:
            return segments[:0]
        upright = np.array([1, 1, 10])
        nearest = KDTree(feet_m * upright).query(segments["ends_m"].mean(1) * upright)[1]
        return segments[np.array(list(self._survey.storeys.values()))[nearest] == storey]

    def _start(self, voxel_m: float) -> None:
        self._fused, self._floors = dict[int, Array](), dict[int, tuple[int, float]]()
        self._volume, self._occupancies = Volume(voxel_m), dict[int, Occupancy]()
        self._mirrors = self.reflectors[self.reflectors["kind"] == MIRROR]

    def _fuse(self, key: int) -> None:
        cache, survey = self._cache, self._survey
        scan, pose, storey, floor_m = self._scan(key), cache.poses[key], survey.storeys[key], survey.floors_m[key]
        remove_movers(scan, self._witnesses_of(key))
        if self._config.mesh:
            self._volume.fuse(scan)
        occupancy = self._occupancies.setdefault(storey, Occupancy(self._config, floor_m))
        occupancy.fuse(scan)
        if (base_m := cache.bases_m.get(key)) is not None:
            occupancy.drive(cache.bases_m.get(survey.previous.get(key, key), base_m), base_m, _SMALLEST_ROBOT_M, True)
            if key not in survey.previous:
                occupancy.drive(base_m, _nearest_floor_m(scan, base_m), _START_M, False)
        self._fused[key], self._floors[key] = pose, (storey, floor_m)

    def _scan(self, key: int) -> Scan:
        cache, levels, floor_m = self._cache, self._survey.outlines[key].levels, self._survey.floors_m[key]
        return clean(cache.snapshots[key], cache.poses[key], levels, floor_m, cache.shiny, self._mirrors)

    def _witnesses_of(self, key: int) -> list[tuple[Witness, Array]]:
        keys, cache = list(self._survey.outlines), self._cache
        at = keys.index(key)
        near = keys[max(at - _WITNESSES, 0) : at + _WITNESSES + 1]
        self._witnesses = {each: self._witnesses.get(each) or Witness.of(cache.snapshots[each]) for each in near}
        apart = (
            each for each in near if abs(cache.snapshots[each].stamp_ns - cache.snapshots[key].stamp_ns) > _APART_NS
        )
        return [(self._witnesses[each], cache.poses[each]) for each in apart]

    def _start_again_if_stale(self) -> bool:
        survey = self._survey
        if not survey.outlines:
            self._finest_m, self.reflectors, is_stale = _FINEST_VOXEL_M, no_segments(), bool(self._fused)
            if is_stale:
                self._start(self._finest_m)
            return is_stale
        depth_m = float(np.median([outline.typical_depth_m for outline in survey.outlines.values()]))
        voxel_m = max(self._config.voxel_m or VOXEL_PER_DEPTH * depth_m, self._finest_m)
        if not self._fused:
            affordable_m = affordable_voxel_m(survey.sample_m(), voxel_m)
            self._finest_m, voxel_m = affordable_m if affordable_m > voxel_m else self._finest_m, affordable_m
        voxel_suits = 1 / _COARSER < voxel_m / self._volume.voxel_m < _COARSER
        floors_suit = all(
            storey == survey.storeys[key] and abs(floor_m - survey.floors_m[key]) < _SAME_FLOOR_M
            for key, (storey, floor_m) in self._floors.items()
            if key in survey.outlines
        )
        suits = voxel_suits and floors_suit and self._mirrors_suit()
        if self._fused and suits and self._largest_shift_m(depth_m) < max(voxel_m, _LEAST_SHIFT_M):
            return False
        self._start(voxel_m)
        return True

    def _mirrors_suit(self) -> bool:
        now, then = self.reflectors["ends_m"][self.reflectors["kind"] == MIRROR], self._mirrors["ends_m"]
        return len(now) == len(then) and all(np.abs(then - each).max((1, 2)).min() < _SAME_MIRROR_M for each in now)

    def _largest_shift_m(self, depth_m: float) -> float:
        """Of what was fused, since then. Infinite once most of that has left the map."""
        poses = self._cache.poses
        shifts = np.array([poses[key] - pose for key, pose in self._fused.items() if key in poses])
        if 2 * len(shifts) < len(self._fused):
            return np.inf
        sides_m = np.array([[depth_m / 2, 0, depth_m, 1], [-depth_m / 2, 0, depth_m, 1]])
        return float(np.linalg.norm(shifts @ sides_m.T, axis=1).max())


def _nearest_floor_m(scan: Scan, base_m: Array) -> Array:
    """Straight ahead; or the base itself if none is near."""
    middle = scan.camera.width // 2
    rows = np.flatnonzero(scan.is_safe[:, middle])[-1:]
    points_m = transform(scan.T_map_camera, scan.rays[rows, middle] * scan.depth_m[rows, middle, None])
    is_first_seen = len(rows) and rows[0] > 0.9 * scan.camera.height
    return points_m[0] if is_first_seen and np.linalg.norm(points_m[0] - base_m) < _BLIND_M else base_m
