"""Where the camera is in odom, and where it should be next."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spec_slam.frontend.motion.imu_propagation import ImuPropagation
from spec_slam.frontend.motion.wheel_odometry import WheelOdometry
from spec_slam.geometry.poses import (
    T_BODY_OPTICAL,
    Array,
    from_twist,
    invert,
    levelling,
    make_pose,
    scaled,
    separation,
    to_twist,
)
from spec_slam.types.frame import Frame, is_above_floor
from spec_slam.types.imu import INERTIAL
from spec_slam.types.messages import GAP_DEVIATIONS, MapUpdate

_LONGEST_PREDICTION_S = 0.35
_SLIP_SHARE, _VEER_RAD_PER_M = 0.04, 0.02
_IMU_TURN_RAD_S, _IMU_SPEED_M_S, _IMU_ACCELERATION_M_S2 = 0.004, 0.03, 0.1
_LONGEST_INERTIAL_S = 3.0
_SLIP_M_S, _SLIP_RAD_S = 0.25, 0.3  # by which the wheels' speeds may differ from the IMU's
_ACCELERATION_M_S2, _SPEED_M_S, _TURN_RAD_S = 8.0, 1.0, 1.0  # by which a camera may depart from steady motion
_ANYWHERE_S = 100.0


class MotionModel:
    def __init__(self) -> None:
        self.T_odom_camera, self.velocity = T_BODY_OPTICAL, np.zeros(6)
        self.imu, self.wheels = ImuPropagation(), WheelOdometry()
        self.metres_per_unit = 0.0
        """0 while a single camera's scale is unknown."""
        self._frame: Frame | None = None
        self._stamps_ns: deque[int] = deque(maxlen=6)
        self._is_displaced, self._step_s = False, 1.0
        self._bridged_m = 0.0
        """How far off coasting may have left the last pose."""
        self._coasted = np.zeros(3)  # radians and metres by the wheels, and seconds by the IMU

    @property
    def is_coasting(self) -> bool:
        return bool(self._coasted.any())

    @property
    def has_velocity(self) -> bool:
        return bool(self.velocity.any())

    @property
    def period_s(self) -> float:
        """Between frames. What counts as a gap follows from it, so that slow footage is not all gaps."""
        steps_ns = sorted(after - before for before, after in pairwise(self._stamps_ns))
        return steps_ns[(len(steps_ns) - 1) // 2] * 1e-9 if steps_ns else 0.0

    def start_at(self, T_odom_camera: Array) -> None:
        self.T_odom_camera = T_odom_camera

    def start_segment(self, is_ranged: bool) -> None:
        """The back end's calibration was for the last segment's frame and unit."""
        self.imu.forget_poses()
        self.wheels.forget_poses()
        self.imu.calibrate(np.zeros(0, INERTIAL))
        self.metres_per_unit, self._is_displaced = float(is_ranged), False

    def calibrate(self, update: MapUpdate) -> None:
        self.imu.calibrate(update.inertial)
        self.wheels.calibrate(update.wheel_scale)
        self.metres_per_unit = update.scale * update.is_metric

    def add(self, frame: Frame) -> None:
        self._stamps_ns.append(frame.stamp_ns)
        self.imu.add(frame)
        self.wheels.add(frame)

    def note_displaced(self) -> None:
        """The view contradicts dead reckoning, so the camera may be anywhere."""
        self._is_displaced = True

    def take_velocity_from(self, path: Sequence[tuple[int, Array]]) -> None:
        (before_ns, before), (now_ns, now) = path[-2:]
        self.velocity = to_twist(invert(before) @ now) * 1e9 / (now_ns - before_ns)

    def start_from(self, frame: Frame) -> None:
        """Odom starts at the robot's base. A camera that is held in the hand is levelled by its IMU, if it has one."""
        if frame.T_base_camera is not None:
            self.T_odom_camera = frame.T_base_camera
        if not is_above_floor(frame.T_base_camera) and (down := self.imu.rough_down()) is not None:
            self.T_odom_camera = levelling(self.T_odom_camera[:3, :3] @ down) @ self.T_odom_camera

    def speed_at(self, frame: Frame) -> float:
        """The twist's length; 0 unless the last pose was that frame's."""
        return float(np.linalg.norm(self.velocity)) if frame is self._frame else 0.0

    def can_predict(self, frame: Frame) -> bool:
        return self._elapsed_s(frame) > 0

    def prediction_margin_m(self, frame: Frame) -> float:
        """The plausible distance between the camera and the constant-velocity guess."""
        elapsed_s = self._elapsed_s(frame)
        return elapsed_s * (_ACCELERATION_M_S2 * elapsed_s / 2 + _SPEED_M_S * (not self.has_velocity))

    def unobserved_motion(self, frame: Frame) -> tuple[float, float]:
        """Bounds on the rotation and translation since the last pose, when no sensor has measured them."""
        gap_s = (frame.stamp_ns - self._frame.stamp_ns) * 1e-9 if self._frame else 0.0
        gap_s = gap_s if 0 <= gap_s < _ANYWHERE_S and not self._is_displaced else _ANYWHERE_S
        turn_rad_s, speed = math.hypot(*self.velocity[:3]), math.hypot(*self.velocity[3:])
        return min((turn_rad_s + _TURN_RAD_S) * gap_s, math.pi), (speed + _SPEED_M_S) * gap_s + self._bridged_m

    def unobserved_covariance(self, frame: Frame) -> Array:
        return np.diag((np.repeat(self.unobserved_motion(frame), 3) / GAP_DEVIATIONS) ** 2)

    def constant_velocity_guess(self, frame: Frame) -> Array:
        return self.T_odom_camera @ from_twist(self.velocity * self._elapsed_s(frame))

    def measured_guess(self, frame: Frame) -> Array | None:
        """By the wheels or the IMU, if there are any. While vision works, the gyroscope is all that is needed."""
        if (pose := self.by_wheels(frame)) is not None:
            return pose
        if self.is_coasting:
            return self.imu.pose_at(frame.stamp_ns)
        turn = self.imu.turn_to(frame.stamp_ns)
        return (
            None if turn is None else self.T_odom_camera @ make_pose(turn, self.velocity[3:] * self._elapsed_s(frame))
        )

    def velocity_to(self, frame: Frame, T_odom_camera: Array) -> Array:
        elapsed_s = self._elapsed_s(frame)
        return to_twist(invert(self.T_odom_camera) @ T_odom_camera) / elapsed_s if elapsed_s else np.zeros(6)

    def advance(self, frame: Frame, T_odom_camera: Array) -> None:
        """To a pose that vision gave. If coasting has reached this frame already, its velocity stands."""
        if self.is_coasting:
            self.wheels.forget_poses()
        if frame is not self._frame:
            self.velocity = self.velocity_to(frame, T_odom_camera)
        self._move_to(frame, T_odom_camera)
        self._coasted, self._bridged_m = np.zeros(3), 0.0
        if self.metres_per_unit and frame.T_wheels_camera is not None:
            self.wheels.compare_with_vision(frame, scaled(T_odom_camera, self.metres_per_unit))

    def coast(self, frame: Frame) -> bool:
        """Goes on without vision, if another sensor allows."""
        by_wheels, by_imu = self.by_wheels(frame), self.imu.pose_at(frame.stamp_ns)
        elapsed_s = (frame.stamp_ns - self._frame.stamp_ns) * 1e-9 if self._frame else 0.0
        if by_wheels is not None and by_imu is not None:
            turn_rad, shift = separation(by_wheels, by_imu)
            if shift * self.metres_per_unit > _SLIP_M_S * elapsed_s or turn_rad > _SLIP_RAD_S * elapsed_s:
                self.wheels.reject("the IMU", frame)
                by_wheels = None
        if by_wheels is not None:
            pose, (turn_rad, shift) = by_wheels, separation(self.T_odom_camera, by_wheels)
            self._coasted += turn_rad, shift * self.metres_per_unit + 1e-9, 0
        else:
            self.wheels.start_epoch()
            if by_imu is None or self._coasted[2] >= _LONGEST_INERTIAL_S:
                self._coasted = np.zeros(3)
                self.imu.forget_poses()
                return False
            pose = by_imu
            self._coasted[2] += elapsed_s
        self.velocity, self._bridged_m = self.velocity_to(frame, pose), GAP_DEVIATIONS * self.coasting_sigma_m()
        self._move_to(frame, pose)
        return True

    def velocity_covariance(self, step_covariance: Array) -> Array:
        """A velocity is the difference of two poses, unless another sensor gives it, or none does."""
        if self.is_coasting:
            drift_m_s = _IMU_SPEED_M_S + _IMU_ACCELERATION_M_S2 * self._coasted[2]
            sigmas = np.repeat([_IMU_TURN_RAD_S, drift_m_s / (self.metres_per_unit or 1)], 3)
            return np.diag((sigmas + _SLIP_SHARE * np.abs(self.velocity)) ** 2)
        if not (self.has_velocity and step_covariance.any()):
            return np.diag(np.repeat([_TURN_RAD_S, _SPEED_M_S], 3) ** 2)
        return 2 * step_covariance / self._step_s**2

    def coasting_covariance(self) -> Array:
        """Of the motion since vision last gave a pose. The errors are systematic, so deviations add linearly."""
        turned_rad, travelled_m, time_s = self._coasted
        turn_rad = 0.002 + _SLIP_SHARE * turned_rad + _VEER_RAD_PER_M * travelled_m + _IMU_TURN_RAD_S * time_s
        shift_m = 0.005 + (_SLIP_SHARE + turn_rad / 2) * travelled_m
        shift_m += (_IMU_SPEED_M_S + _IMU_ACCELERATION_M_S2 * time_s / 2) * time_s
        return np.diag([turn_rad**2] * 3 + [(shift_m / (self.metres_per_unit or 1)) ** 2] * 3)

    def coasting_sigma_m(self) -> float:
        return math.sqrt(self.coasting_covariance()[3, 3]) * self.metres_per_unit

    def _move_to(self, frame: Frame, T_odom_camera: Array) -> None:
        self._step_s = self._elapsed_s(frame) or self._step_s
        self.T_odom_camera, self._frame = T_odom_camera, frame
        self.imu.note_pose(frame.stamp_ns, T_odom_camera)

    def by_wheels(self, frame: Frame) -> Array | None:
        if self._frame is None or not (self.wheels.are_trusted and self.metres_per_unit):
            return None
        step = self.wheels.step(self._frame, frame)
        return None if step is None else self.T_odom_camera @ scaled(step, 1 / self.metres_per_unit)

    def _elapsed_s(self, frame: Frame) -> float:
        """0 if the last frame is too long ago to predict from."""
        elapsed_s = (frame.stamp_ns - self._frame.stamp_ns) * 1e-9 if self._frame else 0.0
        return elapsed_s * (0 < elapsed_s < max(_LONGEST_PREDICTION_S, 3.5 * self.period_s))
