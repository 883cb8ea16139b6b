"""Rival accounts of where the last stretch lies in the map. Each gathers the keyframes that agree with it."""

from collections.abc import Callable

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import Array, invert, scaled, separation

_STRETCH, _MOST = 12, 4  # keyframes; hypotheses
_AGREE_M, _AGREE_RAD = 0.1, 0.05
_STRONG_SUPPORT, _LEAD = 25.0, 2.0
_SHARP_M, _DRIVING_M_S = 0.03, 0.1
# Between sub-maps, odometry cannot say whether the place is within reach, so the view must say more.
_LOOP_COVERAGE, _JOINING_COVERAGE = 0.5, 0.7
# In other light much is not found again. Then more keyframes must agree, and depth must fit all over their views.
_STRETCH_SUPPORT, _STRETCH_COVERAGE, _SAME_DEPTH = 40.0, 0.6, 0.7
_WALLED_COVERAGE = 0.4  # if the walls along the stretch fit too


class Hypotheses:
    def __init__(self, world: Map, walls_fit: Callable[[Loop], bool]) -> None:
        self._walls_fit, self._map, self._rivals = walls_fit, world, list[list[Loop]]()

    @property
    def loops(self) -> list[Loop]:
        return [loop for rival in self._rivals for loop in rival]

    def partner_ids(self) -> list[int]:
        return [rival[-1].partner_id for rival in self._rivals[:2]]

    def clear(self) -> None:
        self._rivals = []

    def age(self, row: int) -> None:
        recent = set(self._map.keyframes["id"][max(row - _STRETCH, 0) :].tolist())
        rivals = ([loop for loop in rival if loop.keyframe_id in recent] for rival in self._rivals)
        self._rivals = [rival for rival in rivals if rival]

    def add(self, loop: Loop) -> bool:
        """True if this loop's hypothesis has now won."""
        own = next((rival for rival in self._rivals if self._agree(rival[-1], loop)), None)
        if own is None:
            self._rivals.append(own := [])
        elif own[-1].keyframe_id == loop.keyframe_id:
            return False
        own.append(loop)
        self._rivals = sorted(self._rivals, key=_support, reverse=True)[:_MOST]
        leads = all(_support(own) >= _LEAD * _support(rival) for rival in self._rivals if rival is not own)
        return len(own) > 1 and not self._should_wait(own) and leads and self._is_convincing(own)

    def _should_wait(self, loops: list[Loop]) -> bool:
        """A robot's vague pose waits for a better view, but only while it drives, and the less the longer it has."""
        keyframes, first, (row, partner) = self._map.keyframes, loops[0].rows(self._map)[0], loops[-1].rows(self._map)
        waited_s = abs(keyframes["stamp_ns"][row] - keyframes["stamp_ns"][first]) * 1e-9
        is_robot = keyframes["floor_id"][partner] >= 0 and loops[-1].same_depth > 0
        is_driving = separation(*keyframes["T_map_camera"][[first, row]])[1] > _DRIVING_M_S * waited_s
        return is_robot and is_driving and loops[-1].covariance[3:, 3:].trace() > (_SHARP_M * (1 + waited_s)) ** 2

    def _is_convincing(self, loops: list[Loop]) -> bool:
        joins = len(set(self._map.keyframes["submap"][list(loops[-1].rows(self._map))])) > 1
        covered = [each.support for each in loops if each.coverage >= (_JOINING_COVERAGE if joins else _LOOP_COVERAGE)]
        if len(covered) > 1 and max(covered) >= _STRONG_SUPPORT:
            return True
        coverage, same_depth = np.average(
            [(each.coverage, each.same_depth) for each in loops], 0, [each.support for each in loops]
        )
        if _support(loops) < _STRETCH_SUPPORT or same_depth < _SAME_DEPTH:
            return False
        return coverage >= _STRETCH_COVERAGE or (coverage >= _WALLED_COVERAGE and self._walls_fit(loops[-1]))

    def _agree(self, earlier: Loop, loop: Loop) -> bool:
        submap, (row, partner) = self._map.keyframes["submap"], loop.rows(self._map)
        if (submap[list(earlier.rows(self._map))] != submap[[row, partner]]).any():
            return False
        poses = self._map.keyframes["T_map_camera"]
        turn_rad, shift_m = separation(self._implied(earlier, row), self._implied(loop, row))
        apart_m = separation(poses[earlier.rows(self._map)[0]], poses[row])[1]
        sigma_rad, sigma_m = np.sqrt((earlier.covariance + loop.covariance).diagonal().reshape(2, 3).sum(1))
        most_rad = _AGREE_RAD + 2 * sigma_rad
        return bool(turn_rad < most_rad and shift_m < _AGREE_M + most_rad * apart_m + 2 * sigma_m)

    def _implied(self, loop: Loop, keyframe: int) -> Array:
        """Where the loop puts a keyframe near its own."""
        poses, (row, partner) = self._map.keyframes["T_map_camera"], loop.rows(self._map)
        return poses[partner] @ loop.T_partner_camera @ scaled(invert(poses[row]) @ poses[keyframe], loop.scale_factor)


def _support(loops: list[Loop]) -> float:
    return sum(each.support for each in loops)
