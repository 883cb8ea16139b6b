"""Decides whether a keyframe shows a place that is already in the map."""

import numpy as np

from spec_slam.backend.graph.edges import path_length_m
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.index import PlaceIndex
from spec_slam.backend.places.tracking_gaps import TrackingGaps
from spec_slam.backend.places.verification import Loop, verify
from spec_slam.geometry.poses import Array, invert, scaled, separation
from spec_slam.types.messages import Keyframe

_SAME_VIEW = 0.6
_STRONG_SUPPORT = 25.0
_CONFIRM_WITHIN = 3  # keyframes
_AGREE_M, _AGREE_RAD = 0.1, 0.05
_DRIFT_M, _DRIFT_DEVIATIONS = 0.3, 4.0
_RANGED_DRIFT_M_PER_M, _SCALE_DRIFT_M_PER_M = 0.04, 0.15
_DRIFT_RAD, _DRIFT_RAD_PER_M = 0.15, 0.04
_HINT_KEYFRAMES, _HINT_REACH_M = 30, 2.0


class LoopDetector:
    def __init__(self, world: Map) -> None:
        self._map, self._index, self._gaps = world, PlaceIndex(world), TrackingGaps(world)
        self._unconfirmed: Loop | None = None
        self._refuted: list[tuple[Array, Array]] = []
        self._hint, self._hint_left = np.eye(4), 0

    @property
    def is_undecided(self) -> bool:
        return self._unconfirmed is not None

    @property
    def needed_ids(self) -> set[int]:
        """The keyframes that must not be culled yet."""
        return {self._unconfirmed.keyframe_id, self._unconfirmed.partner_id} if self._unconfirmed else set()

    def hint(self, T_map_camera: Array) -> None:
        """Roughly where the next sub-map starts."""
        self._hint, self._hint_left, self._unconfirmed = T_map_camera, _HINT_KEYFRAMES, None
        self._gaps.forget_last()

    def refute(self, here: Array, there: Array) -> None:
        """Records a false match between two sets of keyframe ids, so that it is not made again."""
        self._refuted.append((here, there))

    def detect(self, row: int, keyframe: Keyframe, connected: Array) -> Loop | None:
        """A loop counts once two keyframes agree on it. The `connected` landmarks are reached without one."""
        if self._unconfirmed and row - self._map.keyframe_row(self._unconfirmed.keyframe_id) > _CONFIRM_WITHIN:
            self._unconfirmed = None
        self._hint_left -= 1
        self._gaps.note(keyframe)
        for partner in self._partners(row, keyframe, connected):
            loop = verify(self._map, row, partner, keyframe, connected)
            if loop and self._is_plausible(loop, keyframe.is_ranged):
                earlier, self._unconfirmed = self._unconfirmed, loop
                if earlier and max(loop.support, earlier.support) >= _STRONG_SUPPORT and self._agree(earlier, loop):
                    self._unconfirmed, self._hint_left = None, 0
                    return loop
                break
        return None

    def _partners(self, row: int, keyframe: Keyframe, connected: Array) -> list[int]:
        """Candidates: the last unconfirmed match, the best by descriptors, and the one that should be in view."""
        partners = [
            self._map.keyframe_row(self._unconfirmed.partner_id) if self._unconfirmed else None,
            self._index.best_keyframe(keyframe.features["descriptor"], connected),
            self._nearest_view(row, keyframe, connected),
        ]
        return [partner for partner in dict.fromkeys(partners) if partner is not None]

    def _expected(self, row: int) -> tuple[int, Array]:
        """The sub-map and the pose that odometry suggests, or the user's hint."""
        keyframes = self._map.keyframes
        submap, poses = int(keyframes["submap"][row]), keyframes["T_map_camera"]
        if self._hint_left <= 0 or submap == self._map.main_submap():
            return submap, poses[row]
        return self._map.main_submap(), self._hint @ invert(poses[keyframes["id"] == submap][0]) @ poses[row]

    def _nearest_view(self, row: int, keyframe: Keyframe, connected: Array) -> int | None:
        world, (submap, pose) = self._map, self._expected(row)
        poses = world.keyframes["T_map_camera"]
        depth_m = keyframe.typical_depth * world.keyframes["scale"][row]
        gaze_m = (poses - pose)[:, :3, 3] + depth_m * (poses - pose)[:, :3, 2]
        distance = np.linalg.norm(gaze_m, axis=1) / depth_m + (1 - poses[:, :3, 2] @ pose[:3, 2])
        distance[world.keyframes["submap"] != submap] = distance[world.landmarks["host"][connected]] = np.inf
        distance[row] = np.inf
        return int(distance.argmin()) if distance.min() < _SAME_VIEW else None

    def _correction(self, loop: Loop, keyframe: int) -> Array:
        """The motion that the loop asks of a keyframe near its own."""
        poses, (row, partner) = self._map.keyframes["T_map_camera"], loop.rows(self._map)
        moved = poses[partner] @ loop.T_partner_camera @ scaled(invert(poses[row]) @ poses[keyframe], loop.scale_factor)
        return invert(poses[keyframe]) @ moved

    def _is_plausible(self, loop: Loop, is_ranged: bool) -> bool:
        """Rejects a loop whose correction is larger than the odometry's drift could be."""
        row, partner = loop.rows(self._map)
        keyframes, (submap, expected) = self._map.keyframes, self._expected(row)
        nearby = keyframes["id"][self._map.covisible(row)[0]]
        if any(loop.partner_id in there and np.isin(nearby, here).any() for here, there in self._refuted):
            return False
        if submap != keyframes["submap"][partner]:
            if partner < self._map.frozen and keyframes["submap"][partner] != self._map.home:
                return False  # a later join with the main map would have to move that frozen sub-map
            return not self._gaps.contradict(loop)
        turn_rad, shift_m = separation(expected, keyframes["T_map_camera"][partner] @ loop.T_partner_camera)
        if submap != keyframes["submap"][row]:
            return shift_m < _HINT_REACH_M
        travelled_m = path_length_m(self._map, row, partner)
        sigma_m = np.sqrt(keyframes["covariance"][row, 3:, 3:].trace())  # large after a blind stretch
        drift_m = (_RANGED_DRIFT_M_PER_M if is_ranged else _SCALE_DRIFT_M_PER_M) * travelled_m
        within_reach = shift_m < _DRIFT_M + drift_m + _DRIFT_DEVIATIONS * sigma_m
        return bool(within_reach and turn_rad < _DRIFT_RAD + _DRIFT_RAD_PER_M * travelled_m)

    def _agree(self, earlier: Loop, loop: Loop) -> bool:
        submap, (row, partner) = self._map.keyframes["submap"], loop.rows(self._map)
        if (submap[list(earlier.rows(self._map))] != submap[[row, partner]]).any():
            return False
        turn_rad, shift_m = separation(self._correction(earlier, row), self._correction(loop, row))
        return shift_m < _AGREE_M and turn_rad < _AGREE_RAD
