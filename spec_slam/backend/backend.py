"""The back end: a keyframe in, the optimised map around it out."""

import logging

import numpy as np

from spec_slam.backend.graph.bundle_adjustment import adjust
from spec_slam.backend.graph.gravity_and_scale import GravityAndScale
from spec_slam.backend.graph.pose_graph import add_edges, close_loop, propagate_covariance
from spec_slam.backend.map import culling
from spec_slam.backend.map.history import History
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.materials import note_patches
from spec_slam.backend.map.objects import drop_duplicates, note_examination, note_object
from spec_slam.backend.map.snapshots import keep_snapshot
from spec_slam.backend.places.loop_detection import LoopDetector
from spec_slam.backend.places.loop_validation import LoopValidation
from spec_slam.config import Config
from spec_slam.geometry.poses import Array, invert, moved_covariance, scaled, transform
from spec_slam.types.findings import Finding
from spec_slam.types.materials import ShinyPatches
from spec_slam.types.messages import LANDMARK, PLACEMENT, Keyframe, MapSummary, MapUpdate
from spec_slam.types.objects import ObjectReport
from spec_slam.types.table import at_most
from spec_slam.uncertainty.trust import slide_px2, trust

_log = logging.getLogger(__name__)

_LOCAL_KEYFRAMES, _LOCAL_LANDMARKS = 24, 3000
_LOCAL_HALF_ANGLE_RAD = 1.3
_SWEEP_BLOCK, _FINAL_BLOCK = 16, 160  # keyframes
# A wide kernel first, so that neither side of a loop is rejected as outliers.
_FINAL_KERNELS, _SWEEP_KERNELS = (30.0, 4.0, 1.0), (8.0,)


class Backend:
    def __init__(self, config: Config, world: Map | None = None, keep_history: bool = True) -> None:
        self._config, self._reweights, self.map = config.backend, config.mask.record, world or Map()
        self._detector, self._history = LoopDetector(self.map), History(self.map, keep_history)
        self._gravity_and_scale = GravityAndScale(self.map, self._history, config.tracking.camera_height_m)
        self._validation: LoopValidation | None = None
        self._loaded = len(self.map.keyframes)
        self._main: int | None = None
        self._sweep: list[Array] = []
        self.loops: list[tuple[int, int]] = []

    def process(self, keyframe: Keyframe) -> MapUpdate:
        world = self.map
        row = world.insert(keyframe)
        if len(keyframe.snapshot) and not world.frozen:
            keep_snapshot(world, keyframe.id, keyframe.snapshot.tobytes())
        self._review_loop(row, keyframe)
        add_edges(world, row)
        neighbourhood = self._neighbourhood(row)
        if self._validation is None:
            culling.merge_duplicates(world, row)
            culling.cull_landmarks(world, world.landmarks_seen_by(neighbourhood))
        if self._config.close_loops:
            self._seek_loop(row, keyframe, neighbourhood)
        if self._sweep:
            adjust(world, self._sweep.pop(), self._reweights, _SWEEP_KERNELS)
        adjust(world, np.union1d(world.covisible(row)[0][: self._config.window], row), self._reweights)
        self._gravity_and_scale.note(keyframe)
        self._gravity_and_scale.update(may_move=not (self._validation or self._detector.is_undecided))
        propagate_covariance(world, row, keyframe.covariance)
        update = self._update(row, keyframe)
        if update.is_main_map and self._main not in (None, update.submap):
            _log.warning("the map frame has moved to a sub-map that outgrew the first without meeting it")
        self._main = world.main_submap()
        if not (self._validation or self._sweep or self._detector.is_undecided):  # these hold rows
            culling.cull_keyframes(world, self._history, self._config.window)
        return update

    def hint(self, T_map_camera: Array) -> None:
        self._detector.hint(T_map_camera)

    def note(self, finding: Finding) -> None:
        if isinstance(finding, ObjectReport):
            note_object(self.map, finding)
        elif isinstance(finding, ShinyPatches):
            note_patches(self.map, finding)
        else:
            note_examination(self.map, finding)

    def finish(self) -> MapSummary:
        """Adjusts everything that this run has added. Unless a map was loaded, the largest sub-map becomes the map."""
        for block in _blocks(np.arange(max(self.map.frozen, self._loaded), len(self.map.keyframes)), _FINAL_BLOCK):
            adjust(self.map, block, self._reweights, _FINAL_KERNELS)
        if self.map.home is None and len(self.map.keyframes):
            self._gravity_and_scale.update(may_move=True, final=True)
            submaps, sizes = np.unique(self._history.keyframes()["submap"], return_counts=True)
            self.map.home = int(submaps[sizes.argmax()])
        drop_duplicates(self.map)
        return self.summary()

    def summary(self) -> MapSummary:
        world, loops = self.map, np.array(self.loops, np.int64).reshape(-1, 2)
        landmarks = int(world.landmarks["alive"].sum())
        return MapSummary(self._history.keyframes(), world.main_submap(), len(world.keyframes), landmarks, loops)

    def main_landmarks(self) -> tuple[Array, Array]:
        """Positions and trust."""
        world = self.map
        shown = world.landmarks["alive"] & (world.keyframes["submap"][world.landmarks["host"]] == world.main_submap())
        return world.landmarks["position_m"][shown], trust(slide_px2(world.landmarks["evidence"][shown]))

    def _seek_loop(self, row: int, keyframe: Keyframe, neighbourhood: Array) -> None:
        world, connected = self.map, self.map.landmarks_seen_by(neighbourhood)
        if loop := self._detector.detect(row, keyframe, connected):
            self._validation = LoopValidation(world, loop, neighbourhood, connected)
            close_loop(world, loop)
            self.loops.append((keyframe.id, int(world.keyframes["id"][loop.partner])))

    def _review_loop(self, row: int, keyframe: Keyframe) -> None:
        """An accepted loop is followed by bundle adjustment, one block for each keyframe, which bounds the latency."""
        if (validation := self._validation) is None:
            return
        if validation.is_over(row):
            self._validation = None
            self._sweep = _blocks(validation.moved_keyframes(), _SWEEP_BLOCK)
        elif validation.is_refuted_by(row, keyframe):
            validation.undo()
            self._detector.refute(validation.near_side, self._neighbourhood(validation.loop.partner))
            self._validation = None
            self.loops.pop()
            _log.warning("undid a loop closure: the place only looked like a known one")

    def _neighbourhood(self, row: int) -> Array:
        """Keyframes that share landmarks with this one, and their neighbours in the pose graph."""
        near = np.union1d(at_most(self.map.covisible(row)[0], _LOCAL_KEYFRAMES), row)
        return np.union1d(near, self.map.neighbours(near))

    def _update(self, row: int, keyframe: Keyframe) -> MapUpdate:
        world, rows = self.map, self._local_landmarks(row)
        held = np.isin(world.landmarks["id"][rows], np.append(keyframe.records["id"], keyframe.new_landmarks["id"]))
        submap, scale = int(world.keyframes["submap"][row]), float(world.keyframes["scale"][row])
        return MapUpdate(
            keyframe_id=keyframe.id,
            segment=keyframe.segment,
            submap=submap,
            is_main_map=submap == world.main_submap(),
            is_metric=bool(world.keyframes["metric"][row]),
            scale=scale,
            inertial=self._gravity_and_scale.inertial,
            T_map_odom=world.T_map_odom(row),
            covariance=moved_covariance(scaled(keyframe.T_odom_camera, scale), world.keyframes["covariance"][row]),
            held=world.landmarks.take(rows[held], PLACEMENT),
            added=world.landmarks.take(rows[~held], LANDMARK),
        )

    def _local_landmarks(self, row: int) -> Array:
        """Those nearby that may soon be in view; if too many, the ones now in use and the most often found."""
        world = self.map
        rows = world.landmarks_seen_by(self._neighbourhood(row))
        points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
        rows = rows[points[:, 2] > np.cos(_LOCAL_HALF_ANGLE_RAD) * np.linalg.norm(points, axis=1)]
        in_use = np.isin(rows, world.landmarks_seen_by(np.array([row])))
        return np.sort(rows[np.lexsort((-world.landmarks["evidence"]["hits"][rows], ~in_use))[:_LOCAL_LANDMARKS]])


def _blocks(rows: Array, size: int) -> list[Array]:
    """Overlapping by a quarter."""
    return [
        rows[start : start + size] for start in range(0, max(len(rows) - size // 4, len(rows) > 0), size - size // 4)
    ]
