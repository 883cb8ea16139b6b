"""Aligns a sub-map with gravity and, for a single camera, gives it a metric scale."""

from collections import deque

import numpy as np

from spec_slam.backend.graph.camera_height import height_above_ground
from spec_slam.backend.graph.inertial import WINDOW_S, InertialEstimator, InertialFit
from spec_slam.backend.map.history import History
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.snapshots import down_by_floor
from spec_slam.geometry.poses import Array, levelling
from spec_slam.types.imu import GRAVITY_M_S2, INERTIAL
from spec_slam.types.messages import Keyframe

_REFIT_S = 2.0
_MAX_SCALE_SIGMA = 0.05
_MIN_HEIGHTS, _HEIGHTS = 3, 30
_OVERLAP = 12  # keyframes
_DRIFTED = 0.02
_TILTED_RAD = 0.015


class GravityAndScale:
    def __init__(self, world: Map, history: History, camera_height_m: float) -> None:
        self._map, self._history, self._camera_height_m = world, history, camera_height_m
        self._imu, self._fitted_ns, self._ranged = InertialEstimator(), 0, False
        self._heights: deque[tuple[int, float]] = deque(maxlen=_HEIGHTS)
        self._segment = -1
        self.inertial = np.zeros(0, INERTIAL)

    def note(self, keyframe: Keyframe) -> None:
        self._imu.buffer.add(keyframe.imu)
        self._imu.lever_m, self._ranged = keyframe.imu_lever_m, keyframe.is_ranged
        if keyframe.segment != self._segment:
            self._segment, self.inertial = keyframe.segment, self.inertial[:0]
            self._heights.clear()

    def update(self, may_move: bool, final: bool = False) -> None:
        keyframes = self._map.keyframes
        stamp_ns, settled = int(keyframes["stamp_ns"][-1]), self.inertial["metres_per_unit"].any()
        if len(self._imu.buffer.samples) and (
            final or abs(stamp_ns - self._fitted_ns) * 1e-9 > _REFIT_S / (1 if settled else 4)
        ):
            self._fitted_ns = stamp_ns
            self._use_imu(may_move)
        if self._camera_height_m and may_move and not self._ranged:
            self._use_ground()
        if may_move and len(self._map.snapshots) and not keyframes["level"][-1]:
            self._use_floor(final)

    def _use_imu(self, may_move: bool) -> None:
        path, keyframes = self._history.keyframes(), self._map.keyframes
        age_s = (keyframes["stamp_ns"][-1] - path["stamp_ns"]) * 1e-9
        path = path[(path["segment"] == self._segment) & (age_s >= 0) & (age_s < WINDOW_S)]
        fit = self._imu.fit(path["stamp_ns"] * 1e-9, path["T_map_camera"], self._ranged)
        self.inertial = self.inertial[:0] if fit is None else self._for_tracker(fit)
        if fit is None or not may_move:
            return
        if self._covers_submap(path["id"][0]) or not keyframes["level"][-1]:
            self._level(fit.down)
            keyframes["level"][self._members()] |= keyframes["submap"][-1] != self._map.home
        if not (self._ranged or self._camera_height_m) and fit.scale_sigma < _MAX_SCALE_SIGMA:
            self._rescale(fit.scale_factor, path["id"][0], fit.scale_sigma)

    def _for_tracker(self, fit: InertialFit) -> Array:
        keyframes = self._map.keyframes
        gravity_m_s2 = GRAVITY_M_S2 * fit.down @ self._map.T_map_odom(len(keyframes) - 1)[:3, :3]
        unit_m = keyframes["scale"][-1] * fit.scale_factor * (fit.scale_sigma < _MAX_SCALE_SIGMA)
        return np.array([(self._imu.bias, self._imu.clock_lead_s, gravity_m_s2, unit_m)], INERTIAL)

    def _use_ground(self) -> None:
        """A keyframe's landmarks are well ranged once two more have seen them."""
        keyframes, row = self._map.keyframes, len(self._map.keyframes) - 3
        if row >= 0 and keyframes["segment"][row] == self._segment and (height := height_above_ground(self._map, row)):
            self._heights.append((int(keyframes["id"][row]), height / keyframes["scale"][row]))
        if len(self._heights) >= _MIN_HEIGHTS:
            ids, heights = map(np.array, zip(*self._heights, strict=True))
            typical = np.median(heights)
            sigma = float(np.median(np.abs(heights / typical - 1)))
            if sigma < _MAX_SCALE_SIGMA:
                first_id = ids[0] if len(ids) == _HEIGHTS else self._segment
                self._rescale(self._camera_height_m / (typical * keyframes["scale"][-1]), first_id, sigma / 2)

    def _use_floor(self, final: bool) -> None:
        """Levels the map by its floor, for the occupancy grid. Small tilts wait: each change rebuilds the mesh."""
        down = down_by_floor(self._map, self._map.keyframes["submap"][-1])
        if down is not None and (final or -down[2] < np.cos(_TILTED_RAD)):
            self._level(down)

    def _members(self) -> Array:
        return np.flatnonzero(self._map.keyframes["submap"] == self._map.keyframes["submap"][-1])

    def _covers_submap(self, first_id: int) -> bool:
        keyframes = self._map.keyframes
        return bool(keyframes["segment"][self._members()[0]] == self._segment and first_id <= keyframes["submap"][-1])

    def _level(self, down: Array) -> None:
        members, poses = self._members(), self._map.keyframes["T_map_camera"]
        if self._map.keyframes["submap"][-1] == self._map.home:
            return
        self._map.move_keyframes(members, levelling(down) @ poses[members])

    def _rescale(self, scale_factor: float, first_id: int, sigma: float) -> None:
        """The whole sub-map at first. Later only the recent stretch, for drift, and only while no loop ties it down."""
        world, members = self._map, self._members()
        keyframes = world.keyframes
        if not (keyframes["metric"][-1] and not self._covers_submap(first_id)):
            if keyframes["submap"][-1] == world.home:
                return
        else:
            members = members[(keyframes["segment"][members] == self._segment) & (keyframes["id"][members] >= first_id)]
            if abs(scale_factor - 1) < max(_DRIFTED, 3 * sigma) or world.neighbours(members).min() < max(
                members[0] - _OVERLAP, world.frozen
            ):
                return
        poses = keyframes["T_map_camera"][members]
        poses[:, :3, 3] += (scale_factor - 1) * (poses[:, :3, 3] - poses[0, :3, 3])
        world.move_keyframes(members, poses, scale_factor)
        keyframes["metric"][members] = True
