"""Decides whether a keyframe shows a place that is already in the map."""

import numpy as np

from spec_slam.backend.graph.edges import path_length_m
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.hypotheses import Hypotheses
from spec_slam.backend.places.index import PlaceIndex
from spec_slam.backend.places.placement import Placement
from spec_slam.backend.places.tracking_gaps import TrackingGaps
from spec_slam.backend.places.verification import Loop, Query, verify
from spec_slam.geometry.poses import Array, separation
from spec_slam.types.messages import Keyframe

_SAME_VIEW = 0.6
_LOST_CANDIDATES, _UNDECIDED_KEYFRAMES = 3, 3
_DRIFT_M, _DRIFT_DEVIATIONS = 0.3, 4.0
_RANGED_DRIFT_M_PER_M, _SCALE_DRIFT_M_PER_M = 0.04, 0.15
_DRIFT_RAD, _DRIFT_RAD_PER_M = 0.15, 0.04


class LoopDetector:
    def __init__(self, world: Map, placement: Placement) -> None:
        self._map, self._index, self._gaps = world, PlaceIndex(world), TrackingGaps(world)
        self._hypotheses = Hypotheses(world, placement.walls_fit)
        self._refuted: list[tuple[Array, Array]] = []
        self._placement = placement

    @property
    def is_undecided(self) -> bool:
        newest = self._map.keyframes["id"][-_UNDECIDED_KEYFRAMES:]
        return any(loop.keyframe_id in newest for loop in self._hypotheses.loops)

    @property
    def needed_ids(self) -> set[int]:
        """The keyframes that must not be culled yet."""
        return {each for loop in self._hypotheses.loops for each in (loop.keyframe_id, loop.partner_id)}

    def start_afresh(self) -> None:
        """The next segment has nothing to do with this one."""
        self._hypotheses.clear()
        self._gaps.forget_last()

    def note(self, keyframe: Keyframe) -> None:
        self._gaps.note(keyframe)

    def refute(self, here: Array, there: Array) -> None:
        """Records a false match between two sets of keyframe ids, so that it is not made again."""
        self._refuted.append((here, there))

    def detect(self, row: int, query: Query, connected: Array) -> Loop | None:
        """A loop counts once its hypothesis has won. The `connected` landmarks are reached without one."""
        self._hypotheses.age(row)
        found = (verify(self._map, row, each, query, connected) for each in self._partners(row, query, connected))
        plausible = [loop for loop in found if loop and self._is_plausible(loop, query.is_ranged)]
        # A hint chooses between two places that look alike.
        for loop in sorted([*filter(self._is_as_hinted, plausible)] or plausible, key=lambda loop: -loop.support):
            if self._hypotheses.add(loop):
                self._hypotheses.clear()
                if not self._is_as_hinted(loop):
                    self._placement.give_up()
                return loop
        return None

    def _partners(self, row: int, query: Query, connected: Array) -> list[int]:
        """Candidates: those of the leading hypotheses, the best by descriptors, and the one that should be in view."""
        is_lost = self._map.keyframes["submap"][row] != self._map.main_submap()
        partners = [
            *map(self._map.keyframe_row, self._hypotheses.partner_ids()),
            *self._index.best_keyframes(query.features["descriptor"], connected, _LOST_CANDIDATES if is_lost else 1),
            self._nearest_view(row, query, connected),
        ]
        return [partner for partner in dict.fromkeys(partners) if partner is not None]

    def _expected(self, row: int) -> tuple[int, Array]:
        """The sub-map and the pose that odometry suggests, or the user's hint."""
        if (hinted := self._placement.expected(row)) is not None:
            return self._map.main_submap(), hinted
        return int(self._map.keyframes["submap"][row]), self._map.keyframes["T_map_camera"][row]

    def _nearest_view(self, row: int, query: Query, connected: Array) -> int | None:
        world, (submap, pose) = self._map, self._expected(row)
        poses = world.keyframes["T_map_camera"]
        depth_m = query.typical_depth
        gaze_m = (poses - pose)[:, :3, 3] + depth_m * (poses - pose)[:, :3, 2]
        distance = np.linalg.norm(gaze_m, axis=1) / depth_m + (1 - poses[:, :3, 2] @ pose[:3, 2])
        distance[world.keyframes["submap"] != submap] = distance[world.landmarks["host"][connected]] = np.inf
        distance[row] = np.inf
        return int(distance.argmin()) if distance.min() < _SAME_VIEW else None

    def _is_as_hinted(self, loop: Loop) -> bool:
        row, partner = loop.rows(self._map)
        hinted, pose = (
            self._placement.expected(row),
            self._map.keyframes["T_map_camera"][partner] @ loop.T_partner_camera,
        )
        return hinted is None or separation(hinted, pose)[1] < self._placement.reach_m()

    def _is_plausible(self, loop: Loop, is_ranged: bool) -> bool:
        """Rejects a loop whose correction is larger than the odometry's drift could be."""
        row, partner = loop.rows(self._map)
        keyframes = self._map.keyframes
        submap, expected = keyframes["submap"][row], keyframes["T_map_camera"][row]
        nearby = keyframes["id"][self._map.covisible(row)[0]]
        if any(loop.partner_id in there and np.isin(nearby, here).any() for here, there in self._refuted):
            return False
        if submap != keyframes["submap"][partner]:
            if partner < self._map.frozen and keyframes["submap"][partner] != self._map.home:
                return False  # a later join with the main map would have to move that frozen sub-map
            return not self._gaps.contradict(loop)
        turn_rad, shift_m = separation(expected, keyframes["T_map_camera"][partner] @ loop.T_partner_camera)
        travelled_m = path_length_m(self._map, row, partner)
        sigma_m = np.sqrt(keyframes["covariance"][row, 3:, 3:].trace())  # large after a blind stretch
        drift_m = (_RANGED_DRIFT_M_PER_M if is_ranged else _SCALE_DRIFT_M_PER_M) * travelled_m
        within_reach = shift_m < _DRIFT_M + drift_m + _DRIFT_DEVIATIONS * sigma_m
        return bool(within_reach and turn_rad < _DRIFT_RAD + _DRIFT_RAD_PER_M * travelled_m)
