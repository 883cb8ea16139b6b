"""Tests the camera against the other sensors, and dead reckoning against the view."""

import logging

import numpy as np

from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.landmark_maturity import is_mature
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.motion.motion_model import MotionModel
from spec_slam.geometry.poses import Array, invert, transform, view_change_rad
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_STILL_RAD, _MOVING_RAD_S = 0.003, 0.1  # of change in the view
_REST_NS, _DISPLACED_RAD = 1_000_000_000, 0.02
_SAME_VIEW_RAD, _LEAST_EXPECTED, _OCCLUDED_SHARE = 0.2, 40, 0.67


class CameraCheck:
    def __init__(self, motion: MotionModel) -> None:
        self._motion, self._fault = motion, ""
        self._last: Frame | None = None
        self._was_repeat = False
        self._is_frozen, self._is_outvoted, self._frozen_ns = False, False, 0
        self._rest: tuple[Frame, Array] | None = None
        """Since when the wheels have stood, and the pose then."""

    def is_frozen(self, frame: Frame) -> bool:
        """A camera that moves never gives the same image twice. One that stands may, in a simulator or a video."""
        last, self._last = self._last, frame
        is_repeat = (
            last is not None
            and np.array_equal(frame.image[::16], last.image[::16])
            and np.array_equal(frame.image, last.image)
        )
        was_repeat, self._was_repeat = self._was_repeat, is_repeat
        if last is None or not is_repeat or np.ptp(frame.image[::8, ::8]) == 0:
            self._is_frozen = False
        elif not self._is_frozen:
            if (step := self._motion.wheels.step(last, frame)) is not None and self._motion.wheels.are_trusted:
                self._is_frozen = view_change_rad(np.eye(4), step) > _STILL_RAD
            elif not was_repeat:  # between equal images, a speed is only noise
                self._is_frozen = self._motion.speed_at(last) > _MOVING_RAD_S
        elif frame.stamp_ns - self._frozen_ns > _REST_NS // 4:
            self._report("the camera repeats one image while it moves; it is left out until the image changes")
        self._frozen_ns = self._frozen_ns if self._is_frozen else frame.stamp_ns
        return bool(self._is_frozen)

    def is_outvoted(self, frame: Frame, T_odom_camera: Array | None) -> bool:
        """The wheels and the IMU both say that the robot has stayed at rest, and vision says that it has not."""
        motion = self._motion
        step = motion.wheels.step(self._rest[0], frame) if self._rest else None
        if self._rest is None or step is None or view_change_rad(np.eye(4), step) > _STILL_RAD:
            self._rest = (frame, motion.T_odom_camera) if frame.T_wheels_camera is not None else None
            self._is_outvoted = False
            return False
        (start, T_odom_start), was_outvoted = self._rest, self._is_outvoted
        has_moved = (
            was_outvoted if T_odom_camera is None else view_change_rad(T_odom_start, T_odom_camera) > _DISPLACED_RAD
        )
        has_rested = frame.stamp_ns - start.stamp_ns > _REST_NS
        if not motion.imu.is_quiet(frame.stamp_ns - _REST_NS // 2, frame.stamp_ns) or (has_moved and not has_rested):
            self._rest, has_moved = (frame, motion.T_odom_camera), False
        self._is_outvoted = has_moved and has_rested
        if self._is_outvoted:
            self._report("the view moves while the wheels and the IMU are at rest; the camera is left out meanwhile")
        return self._is_outvoted

    def _report(self, fault: str) -> None:
        if fault != self._fault:
            _log.warning("%s", fault)
        self._fault = fault


def contradicts(
    prepared: PreparedFrame, local_map: LocalMap, T_odom_seen: Array, T_odom_camera: Array, was_blind: bool
) -> bool:
    """A usable view has failed to track. True if dead reckoning puts it so near the last one that it should have.

    Something may have stepped in front of the camera. But if the camera was blind, it may as well have been moved.
    """
    points = transform(
        invert(T_odom_camera), local_map.landmarks["position_m"][is_mature(local_map.landmarks["evidence"])]
    )
    points = points[prepared.camera.contains(prepared.camera.project(points))]
    if (
        len(points) < _LEAST_EXPECTED
        or view_change_rad(T_odom_seen, T_odom_camera, np.median(points[:, 2])) > _SAME_VIEW_RAD
    ):
        return False
    is_occluded = prepared.depth.planes(points[:, :2] / points[:, 2:]).inverse_depth_per_m * points[:, 2] > 1.2
    return was_blind or bool(is_occluded.mean() < _OCCLUDED_SHARE)
