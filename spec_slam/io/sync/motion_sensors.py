"""The IMU and the wheels, from their ROS messages to what a frame carries."""

import logging
from typing import Any

from spec_slam.geometry.poses import Array, invert
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.calibration import Calibration
from spec_slam.io.sync.imu_feed import ImuFeed, ImuUniter
from spec_slam.io.sync.robot import EXTRAPOLATION_NS, Robot
from spec_slam.io.sync.transforms import Link, TimeCache, numbers_of
from spec_slam.types.imu import Imu

_log = logging.getLogger(__name__)

MOTION_ROLES = IMU, GYRO, ACCEL, WHEELS = "imu", "gyro", "accel", "wheels"
_LONGEST_GAP_NS = 500_000_000


class MotionSensors:
    def __init__(self, robot: Robot) -> None:
        self._robot, self._told, self._wheel_frame = robot, set[str](), ""
        self._wheels, self._feed, self._uniter = TimeCache(), ImuFeed(), ImuUniter()
        self._imu_frame: str | None = None
        self._is_united = False

    def add(self, role: str, message: Any) -> None:
        if role == WHEELS:
            if numbers := numbers_of(message.pose.pose.position, message.pose.pose.orientation):
                self._wheel_frame = message.child_frame_id or self._robot.floor_frame()
                self._wheels.add(Link(stamp_of(message), message.header.frame_id, numbers))
            return
        self._is_united |= role == IMU
        if self._is_united and role != IMU:
            return
        time_s = stamp_of(message) * 1e-9
        if role != ACCEL:
            self._imu_frame = message.header.frame_id
        rate, force = ((each.x, each.y, each.z) for each in (message.angular_velocity, message.linear_acceleration))
        if role == GYRO:
            self._uniter.add_gyro(time_s, rate)
        else:
            for row in [[time_s, *rate, *force]] if role == IMU else self._uniter.add_accel(time_s, force):
                self._feed.add(row)

    def imu(self, image: Any, calibration: Calibration) -> Imu | None:
        if self._imu_frame is None:
            return None
        samples, T_camera_imu = self._feed.take(stamp_of(image)), calibration.T_camera_imu
        samples[:, 0] -= calibration.imu_lead_s
        if T_camera_imu is None:
            if (T_imu_camera := self._robot.camera_in(self._imu_frame, image.header.frame_id, None)) is None:
                self._warn_once(f"tf_static does not link {image.header.frame_id} to {self._imu_frame}", "the IMU")
                return None
            T_camera_imu = invert(T_imu_camera)
        return Imu(samples, T_camera_imu)

    def by_wheels(self, image: Any) -> Array | None:
        stamp_ns, camera_frame = stamp_of(image), image.header.frame_id
        if (T_wheels_base := self._wheels.pose(stamp_ns, EXTRAPOLATION_NS, _LONGEST_GAP_NS)) is None:
            return None
        if (T_base_camera := self._robot.camera_in(self._wheel_frame, camera_frame, stamp_ns)) is None:
            self._warn_once(f"tf does not link {self._wheel_frame} to {camera_frame}", "wheel odometry")
            return None
        return T_wheels_base @ T_base_camera

    def _warn_once(self, cause: str, sensor: str) -> None:
        if sensor not in self._told:
            self._told.add(sensor)
            _log.warning("%s, so %s goes unused", cause, sensor)
