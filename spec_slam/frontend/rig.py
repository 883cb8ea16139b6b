"""A robot's cameras. Each has its own tracker, and their keyframes are tied together by the mountings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.frontend.result import State, TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import Array, from_twist, invert, moved_covariance
from spec_slam.types.frame import Frame, is_above_floor
from spec_slam.types.messages import TIE, Keyframe, MapUpdate

MOST_CAMERAS = 8
_IDS_PER_CAMERA = 1 << 31
_LONGEST_LAG_S = 0.25
_MOUNTING_SIGMAS = np.repeat([0.01, 0.01], 3)  # rad and m


class Rig:
    def __init__(self, config: Config, first_id: int, founds_map: bool, mask: Array | None) -> None:
        self._config, self._first_id = config, first_id
        self.main = Tracker(config, first_id, founds_map, mask)
        self._others: dict[int, Tracker] = {}
        self._last: dict[int, tuple[Frame, TrackResult]] = {}
        self._keyframe: Keyframe | None = None
        """The main camera's last."""

    def track(self, frame: Frame, announce: Callable[[TrackResult], None] = lambda _: None) -> TrackResult:
        """`announce` gets only the main camera's poses."""
        if frame.camera_number:
            result = self._track_other(frame)
        else:
            result = self.main.track(self._with_odometry(frame), announce)
            self._keyframe = result.keyframe or self._keyframe
        if result.state is not State.DROPPED:
            self._last[frame.camera_number] = frame, result
        return result

    def apply(self, update: MapUpdate) -> None:
        for tracker in (self.main, *self._others.values()):
            tracker.apply(update)

    def forget_place(self) -> None:
        for tracker in (self.main, *self._others.values()):
            tracker.forget_place()
        self._keyframe = None

    def _track_other(self, frame: Frame) -> TrackResult:
        number = frame.camera_number
        if not (0 < number < MOST_CAMERAS and _is_fit(frame) and all(_is_fit(each) for each, _ in self._last.values())):
            raise InputError(
                f"several cameras must be numbered 0 to {MOST_CAMERAS - 1}, and each needs depth and its mounting"
            )
        if self._keyframe is None:  # the main camera starts the map
            return TrackResult(frame.stamp_ns, State.INITIALISING)
        if number not in self._others:
            self._others[number] = Tracker(self._config, self._first_id + number * _IDS_PER_CAMERA, founds_map=False)
        result = self._others[number].track(replace(frame, imu=None))
        if result.keyframe is None:
            return result
        return replace(result, keyframe=replace(result.keyframe, camera_number=number, tie=self._tie(frame)))

    def _tie(self, frame: Frame) -> Array:
        if self._keyframe is None or (T_odom_camera := self._seen_by(0, frame)) is None:
            return np.zeros(0, TIE)
        main_frame, main = self._last[0]
        T_camera_main = _between(frame, main_frame)
        covariance = np.diag(_MOUNTING_SIGMAS**2) + moved_covariance(T_camera_main, main.step_covariance)
        return np.array([(self._keyframe.id, invert(self._keyframe.T_odom_camera) @ T_odom_camera, covariance)], TIE)

    def _with_odometry(self, frame: Frame) -> Frame:
        """On a robot without wheel odometry, another camera carries the main one through its blind spells."""
        if frame.T_wheels_camera is not None or not self._others or not _is_fit(frame):
            return frame
        return replace(frame, T_wheels_camera=self._seen_by(min(self._others), frame))

    def _seen_by(self, number: int, frame: Frame) -> Array | None:
        """That frame's pose in another camera's odom, from its last pose and velocity."""
        earlier, result = self._last[number]
        lag_s = (frame.stamp_ns - earlier.stamp_ns) * 1e-9
        starts_segment = result.keyframe is not None and not result.velocity.any()
        if result.pose is None or abs(lag_s) > _LONGEST_LAG_S or (number and starts_segment):
            return None
        return result.pose.T_odom_camera @ from_twist(lag_s * result.velocity) @ _between(earlier, frame)


def _between(a: Frame, b: Frame) -> Array:
    assert a.T_base_camera is not None
    return invert(a.T_base_camera) @ b.T_base_camera


def _is_fit(frame: Frame) -> bool:
    return is_above_floor(frame.T_base_camera) and (frame.depth_m is not None or frame.right is not None)
