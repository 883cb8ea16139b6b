"""The wheels, as the tracker uses them: their steps, and whether the camera bears those out."""

import logging
from collections import deque

import numpy as np

from spec_slam.geometry.poses import Array, invert, scaled, separation
from spec_slam.types.frame import Frame
from spec_slam.types.messages import WHEELS

_log = logging.getLogger(__name__)

_FASTEST_M_S = 20.0  # beyond this, their odometry was reset
_WINDOW_NS = 400_000_000
_TOLERATED_SHARE, _TOLERATED_M, _TOLERATED_RAD = 0.2, 0.03, 0.03


class WheelOdometry:
    def __init__(self) -> None:
        self.are_trusted, self._scale = True, 1.0
        self._complained_ns: int | None = None
        self._reading, self._epochs = np.zeros(1, WHEELS), 0
        self._last: Frame | None = None
        self._seen = deque[tuple[Frame, Array]]()
        """Recent frames, with the poses that vision gave them, in metres."""

    @property
    def reading(self) -> Array:
        """One row of WHEELS, for the last frame."""
        return self._reading.copy()

    def calibrate(self, scale: float) -> None:
        self._scale = scale

    def add(self, frame: Frame) -> None:
        last, self._last, (reading,) = self._last, frame, self._reading
        if frame.T_wheels_camera is None:
            reading["epoch"] = 0
            return
        pose = frame.T_wheels_camera @ invert(np.eye(4) if frame.T_base_camera is None else frame.T_base_camera)
        if reading["epoch"] and last is not None and self._raw_step(last, frame) is not None:
            reading["odometer"] += separation(reading["T_wheels_base"], pose)[::-1]
        else:
            self.start_epoch()
        reading["T_wheels_base"] = pose

    def start_epoch(self) -> None:
        """What the wheels have counted so far is not to be compared with what follows."""
        if self._last is not None and self._last.T_wheels_camera is not None and self._last.T_base_camera is not None:
            self._epochs += 1
            self._reading["epoch"] = self._epochs

    def step(self, before: Frame, after: Frame) -> Array | None:
        """The camera's motion in metres, whether or not they are trusted."""
        step = self._raw_step(before, after)
        return None if step is None else scaled(step, self._scale)

    def compare_with_vision(self, frame: Frame, T_odom_camera_m: Array) -> None:
        self._seen.append((frame, T_odom_camera_m))
        while len(self._seen) > 2 and not 0 <= frame.stamp_ns - self._seen[1][0].stamp_ns < _WINDOW_NS:
            self._seen.popleft()
        earlier, T_odom_earlier = self._seen[0]
        if frame.stamp_ns - earlier.stamp_ns < _WINDOW_NS or (step := self.step(earlier, frame)) is None:
            return
        seen = invert(T_odom_earlier) @ T_odom_camera_m
        (turn_rad, shift_m), (turned_rad, moved_m) = separation(step, seen), separation(np.eye(4), seen)
        if (
            shift_m > _TOLERATED_M + _TOLERATED_SHARE * moved_m
            or turn_rad > _TOLERATED_RAD + _TOLERATED_SHARE * turned_rad
        ):
            self.reject("the camera", frame)
        elif (
            moved_m > 2 * _TOLERATED_M or turned_rad > 2 * _TOLERATED_RAD
        ):  # stuck wheels agree with a robot that stands
            self.are_trusted = True

    def forget_poses(self) -> None:
        self._seen.clear()

    def reject(self, witness: str, frame: Frame) -> None:
        if self.are_trusted and (self._complained_ns is None or abs(frame.stamp_ns - self._complained_ns) > 10e9):
            self._complained_ns = frame.stamp_ns
            _log.warning("the wheels disagree with %s, and are left out until they agree again", witness)
        self.are_trusted = False

    @staticmethod
    def _raw_step(before: Frame, after: Frame) -> Array | None:
        if before.T_wheels_camera is None or after.T_wheels_camera is None:
            return None
        step = invert(before.T_wheels_camera) @ after.T_wheels_camera
        return step if np.linalg.norm(step[:3, 3]) < _FASTEST_M_S * (after.stamp_ns - before.stamp_ns) * 1e-9 else None
