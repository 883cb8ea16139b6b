"""The IMU and the wheels, from their ROS messages to what a frame carries."""

import logging
from typing import Any

from spec_slam.geometry.poses import Array
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.calibration import Calibration
from spec_slam.io.sync.imu_feed import ImuFeed, ImuUniter
from spec_slam.io.sync.pose_history import PoseHistory
from spec_slam.io.sync.static_transforms import StaticTransforms, pose_of
from spec_slam.types.imu import Imu

_log = logging.getLogger(__name__)

MOTION_ROLES = IMU, GYRO, ACCEL, WHEELS = "imu", "gyro", "accel", "wheels"


class MotionSensors:
    def __init__(self, transforms: StaticTransforms) -> None:
        self._transforms, self._told = transforms, set[str]()
        self._wheels, self._feed, self._uniter = PoseHistory(), ImuFeed(), ImuUniter()
        self._imu_frame: str | None = None
        self._is_united = False

    def add(self, role: str, message: Any) -> None:
        if role == WHEELS:
            pose = message.pose.pose
            self._wheels.add(stamp_of(message), message.child_frame_id, pose_of(pose.position, pose.orientation))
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
            T_camera_imu = self._link(image.header.frame_id, self._imu_frame, "the IMU")
        return None if T_camera_imu is None else Imu(samples, T_camera_imu)

    def by_wheels(self, image: Any) -> Array | None:
        if (T_wheels_base := self._wheels.at(stamp_of(image))) is None:
            return None
        T_base_camera = self._link(self._wheels.child_frame, image.header.frame_id, "wheel odometry")
        return None if T_base_camera is None else T_wheels_base @ T_base_camera

    def _link(self, a: str, b: str, sensor: str) -> Array | None:
        T_a_b = self._transforms.between(a, b)
        if T_a_b is None and sensor not in self._told:
            self._told.add(sensor)
            _log.warning("tf_static does not link %s to %s, so %s goes unused", a, b, sensor)
        return T_a_b
