"""The back end: a keyframe in, the optimised map around it out."""

import logging
from dataclasses import replace

import numpy as np

from spec_slam.backend.graph.bundle_adjustment import adjust
from spec_slam.backend.graph.edges import add_edges, propagate_covariance, weigh_edges
from spec_slam.backend.graph.factors import WHEEL_SCALE
from spec_slam.backend.graph.fusion import Fusion
from spec_slam.backend.graph.ground_cues import GroundCues
from spec_slam.backend.graph.grounding import ground
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map import culling
from spec_slam.backend.map.history import History
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.materials import note_patches
from spec_slam.backend.map.objects import drop_duplicates, note_examination, note_object
from spec_slam.backend.map.segments import note_reflectors, reflectors_near
from spec_slam.backend.map.snapshots import keep_snapshot
from spec_slam.backend.places.loop_closure import close_loop, correct_by_walls, tie_to_rig
from spec_slam.backend.places.loop_detection import LoopDetector
from spec_slam.backend.places.loop_validation import LoopValidation, Searches
from spec_slam.backend.places.placement import Placement
from spec_slam.backend.places.verification import Query
from spec_slam.config import Config
from spec_slam.geometry.poses import Array, invert, moved_covariance, scaled, transform
from spec_slam.types.findings import Finding
from spec_slam.types.frame import is_above_floor
from spec_slam.types.hint import Hint
from spec_slam.types.materials import ShinyPatches
from spec_slam.types.messages import LANDMARK, PLACEMENT, Keyframe, MapSummary, MapUpdate
from spec_slam.types.objects import ObjectReport
from spec_slam.types.segments import Reflectors
from spec_slam.types.table import at_most
from spec_slam.uncertainty.trust import slide_px2, trust

_log = logging.getLogger(__name__)

_LOCAL_KEYFRAMES, _LOCAL_LANDMARKS = 24, 3000
_LOCAL_HALF_ANGLE_RAD = 1.3
_CALIBRATING_COUNTS = 3, 5, 9, 17  # keyframes
_SWEEP_BLOCK, _FINAL_BLOCK = 16, 160  # keyframes
# A wide kernel first, so that neither side of a loop is rejected as outliers.
_FINAL_KERNELS, _SWEEP_KERNELS = (30.0, 4.0, 1.0), (8.0,)
_MONOCULAR_KERNELS = (8.0, 1.0)  # a pose that guessed depths have misled needs a wide one


class Backend:
    def __init__(self, config: Config, world: Map | None = None, keep_history: bool = True) -> None:
        self._config, self._reweights, self.map = config.backend, config.mask.record, world or Map()
        self._placement = Placement(self.map)
        self._detector, self._history = LoopDetector(self.map, self._placement), History(self.map, keep_history)
        self._smoother, self._ground = Smoother(self.map), GroundCues(self.map, config.tracking.camera_height_m)
        self._fusion = Fusion(self.map, self._history, self._smoother, config.tracking.camera_height_m > 0)
        self._validations: list[LoopValidation] = []
        self._loaded_ids = self.map.keyframes["id"].copy()
        self._main: int | None = None
        self._count, self._is_stereo = 0, False
        self._sweep: list[Array] = []
        """Blocks of keyframe ids that await adjustment after a loop."""
        self._newest: dict[int, tuple[int, int]] = {}
        """Each camera's last keyframe and segment."""
        self.loops: list[tuple[int, int]] = []

    def process(self, keyframe: Keyframe) -> MapUpdate:
        world = self.map
        keyframe = self._with_depth_offset(keyframe)
        searches = Searches.of(world, keyframe) if self._validations else None
        row = world.insert(keyframe)
        if len(keyframe.snapshot) and not world.frozen:
            keep_snapshot(world, keyframe.id, keyframe.camera_number, keyframe.snapshot.tobytes())
        if searches:
            self._review_loops(keyframe, searches)
        self._newest[keyframe.camera_number] = keyframe.id, keyframe.segment
        if not keyframe.camera_number:
            self._placement.note(row, keyframe)
            self._detector.note(keyframe)
        add_edges(world, row, keyframe.covariance)
        tie_to_rig(world, self._smoother, keyframe)
        neighbourhood = self._neighbourhood(row)
        if not self._is_validating(keyframe):  # a merge cannot be undone
            culling.merge_duplicates(world, row)
            culling.cull_landmarks(world, world.landmarks_seen_by(neighbourhood))
        if self._sweep:
            adjust(world, world.remaining_keyframes(self._sweep.pop()), self._reweights, _SWEEP_KERNELS)
        self._count, self._is_stereo = self._count + 1, keyframe.is_stereo
        if self._count in _CALIBRATING_COUNTS and self._can_fit_offset():
            adjust(world, np.arange(row + 1), self._reweights, _FINAL_KERNELS[1:], fits_offset=True)
        self._adjust_window(row)
        propagate_covariance(world, row)
        self._fusion.note(keyframe)
        if self._config.close_loops:
            self._seek_loop(row, keyframe, neighbourhood)
        is_settled = not (self._is_validating(keyframe) or self._detector.is_undecided)
        self._fusion.update(may_move=not (self._detector.is_undecided or self._placement.is_provisional))
        if is_settled and not (self._placement.is_provisional or keyframe.camera_number):
            self._ground.update()
        is_placed = world.keyframes["submap"][row] == world.main_submap() and world.keyframes["metric"][row]
        if is_placed and not world.is_grounded and is_above_floor(keyframe.T_base_camera):
            ground(world, row, keyframe.T_base_camera)
        update = self._update(row, keyframe)
        if update.is_main_map and self._main not in (None, update.submap):
            _log.warning("the map frame has moved to a sub-map that outgrew the first without meeting it")
        self._main = world.main_submap()
        if is_settled and not self._sweep:  # views are compared once their poses are final
            needed_ids = self._detector.needed_ids.union(
                self._fusion.needed_ids, self._waiting_ids(), *(each.needed_ids for each in self._validations)
            )
            culling.cull_keyframes(world, self._history, self._config.window, needed_ids)
        return update

    def hint(self, hint: Hint) -> None:
        """Where the next segment starts."""
        self._placement.hint(hint)
        self._detector.start_afresh()

    def note(self, finding: Finding) -> None:
        if isinstance(finding, ObjectReport):
            note_object(self.map, finding)
        elif isinstance(finding, ShinyPatches):
            note_patches(self.map, finding)
        elif isinstance(finding, Reflectors):
            note_reflectors(self.map, finding.segments)
        else:
            note_examination(self.map, finding)

    def finish(self) -> MapSummary:
        """Adjusts everything that this run has added. Unless a map was loaded, the longest sub-map becomes the map."""
        if len(self.map.keyframes) and (loop := self._placement.as_loop(len(self.map.keyframes) - 1)):
            close_loop(self.map, self._smoother, loop)
        added = np.flatnonzero(~np.isin(self.map.keyframes["id"], self._loaded_ids))
        for block in _blocks(added[added >= self.map.frozen], _FINAL_BLOCK):
            fits_offset = len(block) == len(self.map.keyframes) and self._can_fit_offset()
            adjust(self.map, block, self._reweights, _FINAL_KERNELS, fits_offset)
        if len(added):
            self._finish_graph(added)
        if self.map.home is None and len(self.map.keyframes):
            self._ground.update(final=True)
            self.map.home = self._history.longest_submap()
        if len(self._loaded_ids) and not self.map.frozen:  # or short visits would grow it without end
            culling.cull_landmarks(self.map, self.map.landmarks_seen_by(added))
            culling.cull_keyframes(self.map, self._history, 1, set())
            self._validations.clear()
            self._detector.start_afresh()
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

    def _waiting_ids(self) -> set[int]:
        """Another camera's next keyframe will follow on from its last."""
        return {keyframe_id for keyframe_id, _ in self._newest.values()}

    def _can_fit_offset(self) -> bool:
        """It changes the scale, so no keyframe but the anchor may be held."""
        return (
            self._is_stereo
            and len(self._newest) == 1
            and self.map.home is None
            and bool(self.map.keyframes["ranged"].all())
        )

    def _depth_offset_per_m(self, keyframe: Keyframe) -> float:
        """A loaded map's is for the camera that made it."""
        is_same_camera = len(self.map.keyframes) and np.float32(keyframe.focal_px) == self.map.keyframes["focal_px"][0]
        return self.map.depth_offset_per_m if is_same_camera and keyframe.is_stereo else 0.0

    def _with_depth_offset(self, keyframe: Keyframe) -> Keyframe:
        observations, features = keyframe.observations.copy(), keyframe.features.copy()
        for each in (observations, features["observation"]):
            each["inverse_depth_per_m"] += self._depth_offset_per_m(keyframe) - keyframe.depth_offset_per_m
        return replace(keyframe, observations=observations, features=features)

    def _adjust_window(self, row: int) -> None:
        window = np.union1d(self.map.covisible(row)[0][: self._config.window], row)
        kernels = (1.0,) if self.map.keyframes["ranged"][row] else _MONOCULAR_KERNELS
        free, hessian = adjust(self.map, window, self._reweights, kernels)
        weigh_edges(self.map, row, free, np.linalg.inv(hessian))

    def _finish_graph(self, added: Array) -> None:
        """With the edges as they were last measured, each sub-map is solved with all its sensors."""
        world = self.map
        self._fusion.update(may_move=True, final=True)
        submaps = world.keyframes["submap"]
        for submap in np.setdiff1d(submaps[added], submaps[-1]):
            self._smoother.solve_all(int(np.flatnonzero(submaps == submap)[-1]))

    def _seek_loop(self, row: int, keyframe: Keyframe, neighbourhood: Array) -> None:
        world, connected = self.map, self.map.landmarks_seen_by(neighbourhood)
        query = Query(keyframe.features, keyframe.typical_depth * world.keyframes["scale"][row], keyframe.is_ranged)
        loop, is_apart = (
            self._detector.detect(row, query, connected),
            world.keyframes["submap"][row] != world.main_submap(),
        )
        if loop is None and keyframe.camera_number:
            return
        if loop is None and not is_apart:
            self._follow_walls(row, keyframe)
        elif loop := loop or self._placement.search(row, keyframe):
            self._validations.append(
                LoopValidation(
                    world, self._smoother, loop, neighbourhood, connected, [each for _, each in self._newest.values()]
                )
            )
            self.loops.append((loop.keyframe_id, loop.partner_id))
            self._adjust_window(row)
            propagate_covariance(world, row)

    def _follow_walls(self, row: int, keyframe: Keyframe) -> None:
        """They keep a robot in place where it sees no known landmarks, as when it faces the other way."""
        edge, is_contradicted = self._placement.follow(row, keyframe)
        if edge:
            correct_by_walls(self.map, self._smoother, edge)
        elif is_contradicted and (own := [each for each in self._validations if each.is_seen_by(keyframe)]):
            self._undo(own[-1])

    def _is_validating(self, keyframe: Keyframe) -> bool:
        return any(each.is_seen_by(keyframe) for each in self._validations)

    def _review_loops(self, keyframe: Keyframe, searches: Searches) -> None:
        for validation in [each for each in self._validations if each.is_seen_by(keyframe)]:
            if validation.has_passed:
                self._end_validation(validation)
            elif validation.is_refuted_by(keyframe, searches):
                self._undo(validation)
                break

    def _undo(self, validation: LoopValidation) -> None:
        """Later loops were measured against the map that this one bent. The true ones will be found again."""
        for each in reversed(self._validations[: self._validations.index(validation)]):
            if validation.loop.partner_id in each.near_ids:  # it may be true, and only lead to that one's false place
                validation = each
        for each in reversed(self._validations[self._validations.index(validation) :]):
            each.undo()
            self._end_validation(each)
            self.loops.remove((each.loop.keyframe_id, each.loop.partner_id))
        there = self._neighbourhood(self.map.keyframe_row(validation.loop.partner_id))
        self._detector.refute(validation.near_ids, self.map.keyframes["id"][there])
        self._placement.give_up()
        _log.warning("undid a loop closure: the place only looked like a known one")

    def _end_validation(self, validation: LoopValidation) -> None:
        """Bundle adjustment follows, one block for each keyframe, which bounds the latency."""
        self._validations.remove(validation)
        rows = self.map.remaining_keyframes(np.concatenate([validation.moved_ids(), *self._sweep]))
        self._sweep = _blocks(self.map.keyframes["id"][rows], _SWEEP_BLOCK)

    def _neighbourhood(self, row: int) -> Array:
        """Keyframes that share landmarks with this one, and their neighbours in the pose graph."""
        near = np.union1d(at_most(self.map.covisible(row)[0], _LOCAL_KEYFRAMES), row)
        return np.union1d(near, self.map.neighbours(near))

    def _update(self, row: int, keyframe: Keyframe) -> MapUpdate:
        world, rows = self.map, self._local_landmarks(row, keyframe)
        held = np.isin(world.landmarks["id"][rows], np.append(keyframe.records["id"], keyframe.new_landmarks["id"]))
        is_provisional, covariance = (
            self._placement.is_provisional,
            world.keyframes["covariance"][row] + self._placement.covariance(row),
        )
        submap, scale = (
            world.main_submap() if is_provisional else int(world.keyframes["submap"][row]),
            float(world.keyframes["scale"][row]),
        )
        return MapUpdate(
            keyframe_id=keyframe.id,
            segment=keyframe.segment,
            submap=submap,
            is_main_map=submap == world.main_submap(),
            is_provisional=is_provisional,
            is_metric=bool(world.keyframes["metric"][row]),
            scale=scale,
            depth_offset_per_m=self._depth_offset_per_m(keyframe),
            wheel_scale=float(1 + self._smoother.calibration[WHEEL_SCALE]),
            inertial=self._fusion.inertial[: not keyframe.camera_number],
            T_map_odom=world.T_map_odom(row),
            covariance=moved_covariance(scaled(keyframe.T_odom_camera, scale), covariance),
            held=world.landmarks.take(rows[held], PLACEMENT),
            added=world.landmarks.take(rows[~held], LANDMARK),
            reflectors=reflectors_near(world, world.keyframes["T_map_camera"][row, :3, 3]),
        )

    def _local_landmarks(self, row: int, keyframe: Keyframe) -> Array:
        """Those nearby that may soon be in view; if too many, the ones now in use and the most often found."""
        world = self.map
        # A loop can be validated only if the tracker looks for the landmarks across it.
        partners = [world.keyframe_row(each.loop.partner_id) for each in self._validations if each.is_seen_by(keyframe)]
        rows = world.landmarks_seen_by(
            np.unique(np.concatenate([self._neighbourhood(each) for each in (row, *partners)]))
        )
        points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
        is_ahead = points[:, 2] > np.cos(_LOCAL_HALF_ANGLE_RAD) * np.linalg.norm(points, axis=1)
        # Sought from behind, a landmark would be missed until it was culled.
        first_sights = world.landmarks["spread_m"][rows] @ world.keyframes["T_map_camera"][row, :3, :3]
        is_from_behind = (first_sights * points).sum(1) < 0
        rows = rows[is_ahead & ~is_from_behind]
        in_use = np.isin(rows, world.landmarks_seen_by(np.array([row])))
        return np.sort(rows[np.lexsort((-world.landmarks["evidence"]["hits"][rows], ~in_use))[:_LOCAL_LANDMARKS]])


def _blocks(rows: Array, size: int) -> list[Array]:
    """Overlapping by a quarter."""
    return [
        rows[start : start + size] for start in range(0, max(len(rows) - size // 4, len(rows) > 0), size - size // 4)
    ]
