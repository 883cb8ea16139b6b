"""Predicts motion from the IMU, once the back end has calibrated it."""

from collections import deque
from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array, invert, make_pose, scaled
from spec_slam.solvers.preintegration import ImuBuffer, predicted
from spec_slam.types.frame import Frame
from spec_slam.types.imu import GRAVITY_M_S2, INERTIAL, with_force_sign

_BASELINE_S = 0.4  # over which velocity is measured
_QUIET_RAD_S, _QUIET_M_S2 = 0.02, 0.06


class ImuPropagation:
    def __init__(self) -> None:
        self._known = np.zeros(0, INERTIAL)
        self._force_sign, self.lever_m = 1.0, np.zeros(3)
        """Where the IMU sits in the camera frame."""
        self._buffer, self._unsent = ImuBuffer(5.0), ImuBuffer(5.0)
        self._poses: deque[tuple[float, Array]] = deque(maxlen=100)

    @property
    def has_news(self) -> bool:
        return len(self._unsent.samples) > 0

    def calibrate(self, inertial: Array) -> None:
        self._known = inertial
        if len(inertial) and inertial["force_sign"][0] != self._force_sign:
            self._force_sign, self._buffer, samples = -self._force_sign, ImuBuffer(5.0), self._buffer.samples
            self._buffer.add(with_force_sign(samples, -1))

    def add(self, frame: Frame) -> None:
        if frame.imu is not None:
            samples, self.lever_m = frame.imu.in_camera_axes(), frame.imu.T_camera_imu[:3, 3]
            self._buffer.add(with_force_sign(samples, self._force_sign))
            self._unsent.add(samples)

    def rough_down(self) -> Array | None:
        """The direction of gravity in the camera frame; None while the camera accelerates strongly."""
        force = self._buffer.samples[-40:, 4:].mean(0) if len(self._buffer.samples) else np.zeros(3)
        return -force / np.linalg.norm(force) if 0.8 < np.linalg.norm(force) / GRAVITY_M_S2 < 1.2 else None

    def is_quiet(self, start_ns: int, end_ns: int) -> bool:
        """It feels no turn, and no change of pace."""
        samples = self._buffer.samples[np.searchsorted(self._buffer.samples[:, 0], start_ns * 1e-9) :]
        if len(samples) < 8 or samples[-1, 0] < end_ns * 1e-9 - _BASELINE_S:
            return False
        means = np.array([part.mean(0) for part in np.array_split(samples[:, 1:], 4)])
        return bool(np.abs(means[:, :3]).max() < _QUIET_RAD_S and np.ptp(means[:, 3:], axis=0).max() < _QUIET_M_S2)

    def take_unsent(self) -> Array:
        samples, self._unsent = self._unsent.samples, ImuBuffer(5.0)
        return samples

    def note_pose(self, stamp_ns: int, T_odom_camera: Array) -> None:
        self._poses.append((stamp_ns * 1e-9, T_odom_camera))
        while len(self._poses) > 2 and not 0 < self._poses[-1][0] - self._poses[1][0] < _BASELINE_S:
            self._poses.popleft()

    def forget_poses(self) -> None:
        self._poses.clear()

    def turn_to(self, stamp_ns: int) -> Array | None:
        """The rotation since the last pose."""
        measurement = self._between(self._poses[-1][0], stamp_ns * 1e-9) if self._poses else None
        return None if measurement is None else measurement.deltaRij().matrix()

    def pose_at(self, stamp_ns: int) -> Array | None:
        """T_odom_camera by dead reckoning, from the velocity that explains the last few poses."""
        if len(self._poses) < 2 or not self._known["metres_per_unit"].any():
            return None
        (then_s, then), (last_s, last) = self._poses[0], self._poses[-1]
        past, coming = self._between(then_s, last_s), self._between(last_s, stamp_ns * 1e-9)
        if past is None or coming is None:
            return None
        unit_m, bias, T_camera_imu = (
            self._known["metres_per_unit"][0],
            self._known["bias"][0],
            make_pose(np.eye(3), self.lever_m),
        )
        then, last = scaled(then, unit_m) @ T_camera_imu, scaled(last, unit_m) @ T_camera_imu
        from_rest, gained_m_s = predicted(past, then, np.zeros(3), bias)
        velocity_m_s = (last - from_rest)[:3, 3] / (last_s - then_s) + gained_m_s
        return scaled(predicted(coming, last, velocity_m_s, bias)[0] @ invert(T_camera_imu), 1 / unit_m)

    def _between(self, start_s: float, end_s: float) -> Any | None:
        if not len(self._known):
            return None
        bias, lead_s, gravity_m_s2, *_ = self._known[0]
        return self._buffer.preintegrated(start_s + lead_s, end_s + lead_s, bias, gravity_m_s2)
