"""Gaps in tracking. A short gap bounds the relative pose of the sub-maps before and after it."""

import numpy as np

from spec_slam.backend.graph.edges import path_length_m
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import invert, separation
from spec_slam.types.messages import GAP_DEVIATIONS, Keyframe

_DRIFT_M_PER_M = 0.02
_SAME_HEADING_RAD, _LEAST_SLIP_M = 0.5, 1.5


class TrackingGaps:
    def __init__(self, world: Map) -> None:
        self._map = world
        self._segment: int | None = None
        self._reach_m: dict[int, float] = {}
        """How far the camera may have gone unseen before each segment."""

    def note(self, keyframe: Keyframe) -> None:
        variance_m2 = keyframe.covariance[3, 3]  # zero from a tracker that has only just started
        if keyframe.is_ranged and self._segment not in (None, keyframe.segment) and variance_m2:
            self._reach_m[keyframe.segment] = GAP_DEVIATIONS * float(np.sqrt(variance_m2))
        self._segment = keyframe.segment

    def forget_last(self) -> None:
        """The next segment does not go on from this one."""
        self._segment = None

    def contradict(self, loop: Loop) -> bool:
        """A join that keeps the heading but lies out of reach has slipped along a repeating pattern, such as tiles.

        One that turns, or goes only a little way, is allowed, since a recording may have been cut.
        """
        world, keyframes, (row, partner) = self._map, self._map.keyframes, loop.rows(self._map)
        poses, submap, segment = keyframes["T_map_camera"], keyframes["submap"], keyframes["segment"]
        T_joined_here = poses[partner] @ loop.T_partner_camera @ invert(poses[row])
        sides = {submap[row]: (T_joined_here, row), submap[partner]: (np.eye(4), partner)}
        for last in np.flatnonzero(segment[1:] != segment[:-1]).tolist():
            first = last + 1
            is_known = segment[first] in self._reach_m and keyframes["metric"][last]
            if not is_known or {submap[last], submap[first]} != sides.keys():
                continue
            (T_joined_old, old_end), (T_joined_new, new_end) = sides[submap[last]], sides[submap[first]]
            left_off = T_joined_old @ world.T_map_odom(last) @ keyframes["T_odom_camera"][first]
            turn_rad, shift_m = separation(left_off, T_joined_new @ poses[first])
            drift_m = _DRIFT_M_PER_M * (path_length_m(world, last, old_end) + path_length_m(world, first, new_end))
            if turn_rad < _SAME_HEADING_RAD and shift_m > max(self._reach_m[segment[first]] + drift_m, _LEAST_SLIP_M):
                return True
        return False
