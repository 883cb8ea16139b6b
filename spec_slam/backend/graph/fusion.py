"""Brings the IMU, the wheels and the floor into the graph, and decides when it is solved."""

import logging

import numpy as np

from spec_slam.backend.graph import factors, gauge
from spec_slam.backend.graph.imu_initialiser import WINDOW_S, ImuInitialiser
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.history import History
from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, invert, rotations
from spec_slam.types.frame import is_above_floor
from spec_slam.types.imu import GRAVITY_M_S2, INERTIAL
from spec_slam.types.messages import Keyframe

_log = logging.getLogger(__name__)

_SOLVE_EVERY_S, _RETRY_EVERY_S = 2.0, 0.5
_MAX_SCALE_SIGMA = 0.05
_LONGEST_INTERVAL_S, _WIDEST_TURN_RAD = 4.0, 2.5
_FAULTY_IMU_CHI2 = 1000.0
_SAME_FLOOR_M, _SAME_FLOOR_COSINE = 0.05, np.cos(0.03)
_LEAST_ROLLED_M = 0.5


class Fusion:
    def __init__(self, world: Map, history: History, smoother: Smoother, has_height: bool) -> None:
        """With `has_height`, a single camera's scale comes from the ground instead."""
        self._map, self._history, self._smoother, self._has_height = world, history, smoother, has_height
        self._imu, self._segment = ImuInitialiser(), -1
        self._started_ns = self._tried_ns = self._whole_size = 0
        self._is_inertial, self._complained_in = False, -1
        self.inertial = np.zeros(0, INERTIAL)
        """For the tracker."""

    @property
    def needed_ids(self) -> set[int]:
        """A segment's first seconds are kept whole, since gravity, biases and scale rest on them."""
        keyframes = self._map.keyframes
        is_early = (keyframes["segment"] == self._segment) & (keyframes["stamp_ns"] < self._started_ns + WINDOW_S * 1e9)
        founds_submap = keyframes["submap"][-1] in keyframes["id"][is_early]
        return set(keyframes["id"][is_early].tolist()) if founds_submap and len(self._imu.buffer.samples) else set()

    def note(self, keyframe: Keyframe) -> None:
        """Once it is the map's last."""
        if not keyframe.camera_number:
            self._imu.add(keyframe.imu, keyframe.imu_lever_m)
        if keyframe.segment != self._segment and not keyframe.camera_number:
            self._segment, self._started_ns, self._whole_size = keyframe.segment, keyframe.stamp_ns, 0
            self._is_inertial, self.inertial = False, self.inertial[:0]
        if is_above_floor(keyframe.T_base_camera):
            self._note_floor(keyframe)

    def update(self, may_move: bool, final: bool = False) -> None:
        keyframes = self._map.keyframes
        if keyframes["segment"][-1] != self._segment:  # the last keyframe is a further camera's
            if final:
                self._solve(final)
            return
        stamp_ns, has_imu = int(keyframes["stamp_ns"][-1]), len(self._imu.buffer.samples) > 0
        interval_s = _RETRY_EVERY_S if has_imu and not self.inertial["metres_per_unit"].any() else _SOLVE_EVERY_S
        if not final and abs(stamp_ns - self._tried_ns) * 1e-9 < interval_s:
            return
        self._tried_ns = stamp_ns
        if may_move and not (keyframes["metric"][-1] or self._has_height):
            self._scale_by_wheels()
        if has_imu and not self._is_inertial:
            self._initialise(may_move)
        if self._is_inertial:
            self._integrate()
        if may_move and (self._is_inertial or keyframes["wheels"]["epoch"][-1]):
            self._solve(final)
        if self._is_inertial:
            lead_s = self._smoother.calibration[factors.LEAD]
            self._tell_tracker(keyframes["bias"][-1], lead_s, -np.eye(3)[2], keyframes["scale"][-1])

    def _solve(self, final: bool) -> None:
        row, size = len(self._map.keyframes) - 1, len(gauge.current_submap(self._map))
        if final or (size >= 2 * self._whole_size and gauge.may_move(self._map)):
            self._whole_size = size
            self._smoother.solve_all(row)
        else:
            self._smoother.solve_recent(row)
        if self._is_inertial and self._smoother.imu_chi2 > _FAULTY_IMU_CHI2:
            if self._complained_in != self._segment:
                _log.warning("the IMU no longer agrees with the camera, and is left out until it does")
            self._complained_in = self._segment
            self._is_inertial, self.inertial = False, self.inertial[:0]

    def _note_floor(self, keyframe: Keyframe) -> None:
        """A keyframe that is level with the start of the last one's floor is on it too. Any other starts a floor."""
        keyframes, floor_id = self._map.keyframes, keyframe.id
        if (last := self._map.predecessors()[-1]) >= 0 and keyframes["floor_id"][last] in keyframes["id"]:
            start = self._map.keyframe_row(keyframes["floor_id"][last])
            then, now = (
                keyframes["T_map_camera"][row] @ invert(keyframes["T_base_camera"][row]) for row in (start, -1)
            )
            if abs(now[2, 3] - then[2, 3]) < _SAME_FLOOR_M and now[:3, 2] @ then[:3, 2] > _SAME_FLOOR_COSINE:
                floor_id = keyframes["id"][start]
        keyframes["floor_id"][-1] = floor_id

    def _scale_by_wheels(self) -> None:
        keyframes, members = self._map.keyframes, gauge.current_submap(self._map)
        wheels = keyframes["wheels"][members]
        same = (wheels["epoch"][1:] == wheels["epoch"][:-1]) & (wheels["epoch"][1:] > 0)
        paths = wheels["T_wheels_base"] @ keyframes["T_base_camera"][members], keyframes["T_map_camera"][members]
        rolled_m, seen = (np.linalg.norm(np.diff(path[:, :3, 3], axis=0), axis=1)[same] for path in paths)
        if rolled_m.sum() > _LEAST_ROLLED_M and gauge.may_move(self._map):
            gauge.rescale(
                self._map, members, float(np.median((rolled_m / (seen + 1e-9))[rolled_m >= np.median(rolled_m)]))
            )

    def _initialise(self, may_move: bool) -> None:
        """The graph takes over once the sub-map is level and metric."""
        world, keyframes, path = self._map, self._map.keyframes, self._history.keyframes()
        age_s = (keyframes["stamp_ns"][-1] - path["stamp_ns"]) * 1e-9
        path = path[(path["segment"] == self._segment) & (age_s >= 0) & (age_s < WINDOW_S)]
        fit = self._imu.fit(path["stamp_ns"] * 1e-9, path["T_map_camera"], bool(keyframes["metric"][-1]))
        if fit is None:
            self.inertial = self.inertial[:0]
            return
        is_mounted = keyframes["floor_id"][-1] >= 0 and keyframes["level"][-1]
        if is_mounted and fit.down[2] > 0:  # the robot is not upside down
            self._imu.flip_forces()
            return
        is_scaled = fit.scale_sigma < _MAX_SCALE_SIGMA
        self._tell_tracker(
            self._imu.bias, self._imu.clock_lead_s, fit.down, keyframes["scale"][-1] * fit.scale_factor * is_scaled
        )
        if not may_move:
            return
        if gauge.may_move(world):
            if not is_mounted:
                gauge.level(world, fit.down)
            keyframes["level"][gauge.current_submap(world)] = True
            if is_scaled and not (keyframes["metric"][-1] or self._has_height):
                gauge.rescale(world, gauge.current_submap(world), fit.scale_factor)
        if is_scaled and keyframes["level"][-1] and keyframes["metric"][-1]:
            self._is_inertial = True
            self._smoother.set_clock_lead(self._imu.clock_lead_s)
            own = np.isin(keyframes["id"], path["id"])
            keyframes["bias"][own], keyframes["imu"]["duration_s"][own] = self._imu.bias, 0

    def _integrate(self) -> None:
        """Every interval that lacks its measurement, or has one for another clock, and is still in the buffer."""
        keyframes, buffer, lead_s = self._map.keyframes, self._imu.buffer, self._smoother.calibration[factors.LEAD]
        times_s, measured = keyframes["stamp_ns"] * 1e-9, keyframes["imu"]
        is_due = (measured["duration_s"] == 0) | (np.abs(measured["lead_s"] - lead_s) > 0.003)
        before = self._map.predecessors()
        is_due &= (
            (keyframes["segment"] == self._segment) & (before >= 0) & (times_s - times_s[before] < _LONGEST_INTERVAL_S)
        )
        is_due &= times_s[before] + lead_s > buffer.samples[0, 0] - 0.01
        densities = buffer.noise_densities()
        for row in np.flatnonzero(is_due & (np.arange(len(keyframes)) >= self._map.frozen)).tolist():
            found = buffer.summary(
                times_s[before[row]], times_s[row], keyframes["bias"][before[row]], lead_s, densities
            )
            if found is not None and np.linalg.norm(found["delta"][:3]) < _WIDEST_TURN_RAD:
                found["lever_m"] = self._imu.lever_m
                measured[row] = found
                self._guess_velocities(before[row], row)

    def _guess_velocities(self, last: int, row: int) -> None:
        keyframes, measured = self._map.keyframes, self._map.keyframes["imu"][row]
        before, time_s, (turn, shift_m, gained_m_s) = (
            keyframes["T_map_camera"][last],
            measured["duration_s"],
            measured["delta"].reshape(3, 3),
        )
        step, gravity = invert(before) @ keyframes["T_map_camera"][row], -GRAVITY_M_S2 * before[2, :3]
        moved_m = step[:3, 3] + (step[:3, :3] - np.eye(3)) @ measured["lever_m"]
        start_m_s = (moved_m - shift_m) / time_s - gravity * time_s / 2
        keyframes["velocity_m_s"][row] = (start_m_s + gravity * time_s + gained_m_s) @ rotations(turn)
        if not keyframes["imu"]["duration_s"][last]:
            keyframes["velocity_m_s"][last] = start_m_s

    def _tell_tracker(self, bias: Array, lead_s: float, down: Array, unit_m: float) -> None:
        gravity_m_s2 = GRAVITY_M_S2 * down @ self._map.T_map_odom(len(self._map.keyframes) - 1)[:3, :3]
        self.inertial = np.array([(bias, lead_s, gravity_m_s2, self._imu.force_sign, unit_m)], INERTIAL)
