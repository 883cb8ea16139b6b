"""Puts a sub-map in the main map without landmarks: on the user's word, or by its walls.

A hint moves the sub-map into place but does not join it, so nothing has to be undone if it proves wrong.
"""

import logging

import numpy as np

from spec_slam.backend.graph.gauge import current_submap
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.backend.places.wall_matching import WallMatcher, in_camera, is_contradicted, is_fixed, is_good, loop_to
from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, invert, moved_covariance, separation, view_change_rad
from spec_slam.types.frame import is_above_floor
from spec_slam.types.hint import Hint
from spec_slam.types.messages import Keyframe

_log = logging.getLogger(__name__)

_LEAST_SIGMA_M, _LEAST_SIGMA_RAD, _REACH_DEVIATIONS = 0.05, 0.02, 4.0
_STANDS_AFTER_M = 15.0
_MATCH_EVERY_RAD = 0.6  # of change in the view
_DRIFT_SIGMAS = np.array([0.03, 0.3, 0.3])


class Placement:
    def __init__(self, world: Map) -> None:
        self._map, self._walls = world, WallMatcher(world)
        self._hint: Hint | None = None
        self._submap: int | None = None
        """The sub-map that the hint is for, once it has begun."""
        self._start, self._covariance = np.eye(4), np.zeros((3, 3))
        """The camera where it was last placed; and the covariance of its heading and position then."""
        self._T_map_submap, self._matched_at, self._segment = np.eye(4), np.eye(4), -1

    @property
    def is_provisional(self) -> bool:
        keyframes = self._map.keyframes
        is_placed = self._hint is not None and self._hint.is_trusted and self._submap == keyframes["submap"][-1]
        return bool(is_placed and keyframes["ranged"][-1] and self._submap != self._map.main_submap())

    def hint(self, hint: Hint) -> None:
        """For the next segment."""
        self._hint, self._submap = hint, None

    def give_up(self) -> None:
        if self.is_provisional:
            _log.warning("the view contradicts the pose that was given, so the place is unknown again")
        self._hint = None

    def expected(self, row: int) -> Array | None:
        """Where the hint puts a keyframe of the sub-map that it is for."""
        is_hinted = (
            self._hint is not None and self._submap == self._map.keyframes["submap"][row] != self._map.main_submap()
        )
        return self._T_map_submap @ self._map.keyframes["T_map_camera"][row] if is_hinted else None

    def reach_m(self) -> float:
        """From the expected pose; infinite unless the hint is trusted."""
        return _REACH_DEVIATIONS * max(self._hint.sigma_m, 0.5) if self._hint and self._hint.is_trusted else np.inf

    def covariance(self, row: int) -> Array:
        """What a provisional place adds, in the keyframe's frame."""
        T_camera_start = invert(self._map.keyframes["T_map_camera"][row]) @ self._start
        return moved_covariance(T_camera_start, in_camera(self._start, self._covariance)) * self.is_provisional

    def note(self, row: int, keyframe: Keyframe) -> None:
        if keyframe.segment == self._segment:
            return
        self._segment, self._matched_at = keyframe.segment, np.full((4, 4), np.nan)
        if self._submap is not None:
            self._hint = None
        if (hint := self._hint) is not None and self._map.keyframes["submap"][row] != self._map.main_submap():
            T_base_camera = keyframe.T_base_camera if is_above_floor(keyframe.T_base_camera) else T_BODY_OPTICAL
            self._submap, pose = keyframe.id, hint.pose @ T_base_camera if hint.is_of_base else hint.pose
            sigmas = max(hint.sigma_rad, _LEAST_SIGMA_RAD), *[max(hint.sigma_m, _LEAST_SIGMA_M)] * 2
            self._place(row, pose @ invert(self._map.keyframes["T_map_camera"][row]), np.diag(sigmas) ** 2)

    def search(self, row: int, keyframe: Keyframe) -> Loop | None:
        """For a keyframe outside the main map."""
        if len(keyframe.walls) and self._map.is_grounded and self._is_due(keyframe):
            if self.expected(row) is not None and (loop := self._refine_hint(row)):
                return loop
            if not self.is_provisional and (match := self._walls.anywhere(row)):
                return self._walls.as_loop(row, match)
        travelled_m = separation(self._start, self._map.keyframes["T_map_camera"][row])[1]
        return self.as_loop(row) if travelled_m > _STANDS_AFTER_M else None

    def as_loop(self, row: int) -> Loop | None:
        """A provisional place that nothing has contradicted."""
        if not self.is_provisional:
            return None
        keyframes = self._map.keyframes
        main = np.flatnonzero(keyframes["submap"] == self._map.main_submap())
        return loop_to(self._map, row, main, keyframes["T_map_camera"][row], self._covariance)

    def follow(self, row: int, keyframe: Keyframe) -> tuple[Loop | None, bool]:
        """For a keyframe in the main map: an edge by its walls, and whether they contradict its place."""
        if not (len(keyframe.walls) and self._map.is_grounded and self._is_due(keyframe)):
            return None, False
        if (match := self._walls.near(row, np.eye(4), _DRIFT_SIGMAS)) is None:
            return None, False
        return self._walls.as_loop(row, match) if is_good(match) else None, is_contradicted(match)

    def walls_fit(self, loop: Loop) -> bool:
        poses, (row, partner) = self._map.keyframes["T_map_camera"], loop.rows(self._map)
        match = self._walls.near(row, poses[partner] @ loop.T_partner_camera @ invert(poses[row]), _DRIFT_SIGMAS)
        return match is not None and is_good(match, long=True)

    def _is_due(self, keyframe: Keyframe) -> bool:
        is_new = (
            np.isnan(self._matched_at).any()
            or view_change_rad(self._matched_at, keyframe.T_odom_camera) > _MATCH_EVERY_RAD
        )
        self._matched_at = keyframe.T_odom_camera if is_new else self._matched_at
        return bool(is_new)

    def _refine_hint(self, row: int) -> Loop | None:
        sigmas = np.maximum(np.sqrt(self._covariance.diagonal()), _DRIFT_SIGMAS)
        if (match := self._walls.near(row, self._T_map_submap, sigmas)) is None:
            return None
        if is_contradicted(match):
            self.give_up()
        elif is_good(match) and self.is_provisional:
            if is_fixed(match):
                return self._walls.as_loop(row, match)
            self._place(row, match.T_map_query, np.linalg.inv(match.information + np.diag(sigmas**-2)))
        return None

    def _place(self, row: int, T_map_submap: Array, covariance: Array) -> None:
        poses = self._map.keyframes["T_map_camera"]
        self._T_map_submap, self._start, self._covariance = T_map_submap, T_map_submap @ poses[row], covariance
        if self.is_provisional:
            members = current_submap(self._map)
            self._map.move_keyframes(members, T_map_submap @ poses[members])
            self._T_map_submap = np.eye(4)
