"""Publishes frames as realsense-ros would. The drivers and `replay` all use it."""

import cv2
import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, Imu
from tf2_msgs.msg import TFMessage

from spec_slam.config import RGBD, STEREO
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.ros_messages import MM_PER_M
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED, SlamNode
from spec_slam.types.frame import Frame

LINK_FRAME = "camera_link"
COLOUR_FRAME, IMU_FRAME = "camera_color_optical_frame", "camera_imu_optical_frame"
LEFT_FRAME, RIGHT_FRAME = "camera_infra1_optical_frame", "camera_infra2_optical_frame"


class CameraOutput:
    def __init__(self, node: SlamNode, sensor: str, has_imu: bool, is_live: bool, has_wheels: bool = False) -> None:
        self._is_live = is_live
        self._sensor, self._first = sensor, "left" if sensor == STEREO else "colour"
        self.frame_id = LEFT_FRAME if sensor == STEREO else COLOUR_FRAME
        kinds = {self._first: Image, f"{self._first}_info": CameraInfo}
        kinds |= {RGBD: {"depth": Image}, STEREO: {"right": Image, "right_info": CameraInfo}}.get(sensor, {})
        self._publishers = {name: node.create_publisher(kind, topics.CAMERA[name], 5) for name, kind in kinds.items()}
        if has_imu:
            self._publishers["imu"] = node.create_publisher(Imu, topics.CAMERA["imu"], 400)
        self._static = node.create_publisher(TFMessage, topics.TF_STATIC, LATCHED)
        self._links: dict[str, tuple[str, str, Array]] = {}
        wheel_topic = node.config.input.wheel_topic or "wheel/odometry"
        self._wheels = node.create_publisher(Odometry, wheel_topic, 10) if has_wheels else None
        self.topic = self._publishers[self._first].topic_name

    @property
    def is_heard(self) -> bool:
        return bool(self._publishers[self._first].get_subscription_count())

    def mount(self, parent: str, child: str, T_parent_child: Array) -> None:
        """One message holds them all, since only the last is latched."""
        if child not in self._links:
            self._links[child] = parent, child, T_parent_child
            self._static.publish(convert.transforms(0, *self._links.values()))

    def publish(self, frame: Frame) -> None:
        head, out = convert.header(frame.stamp_ns, self.frame_id), self._publishers
        if frame.imu is not None:
            self.mount(self.frame_id, IMU_FRAME, frame.imu.T_camera_imu)
            for row in frame.imu.samples.tolist() if "imu" in out and out["imu"].get_subscription_count() else ():
                out["imu"].publish(convert.imu(row, IMU_FRAME))
        if self._wheels and frame.T_wheels_camera is not None:
            odometry = Odometry(header=head, child_frame_id=self.frame_id)
            odometry.pose.pose = convert.pose(frame.T_wheels_camera)
            self._wheels.publish(odometry)
        if out[f"{self._first}_info"].get_subscription_count():
            out[f"{self._first}_info"].publish(
                convert.camera_info(frame.camera, head, np.eye(4) if frame.right else None)
            )
        if self._sensor == RGBD:
            depth = np.zeros(frame.image.shape[:2], np.float32) if frame.depth_m is None else frame.depth_m
            # A recording's stays in floats, which keep a data set's finer steps.
            depth = cv2.multiply(depth, np.array([MM_PER_M] * 4, float), dtype=cv2.CV_16U) if self._is_live else depth
            out["depth"].publish(
                convert.image(depth, convert.header(frame.depth_stamp_ns or frame.stamp_ns, self.frame_id))
            )
        elif self._sensor == STEREO and frame.right:
            self.mount(self.frame_id, RIGHT_FRAME, frame.right.T_left_right)
            right_head = convert.header(frame.stamp_ns, RIGHT_FRAME)
            out["right_info"].publish(convert.camera_info(frame.right.camera, right_head, frame.right.T_left_right))
            out["right"].publish(convert.image(frame.right.image, right_head))
        out[self._first].publish(convert.image(frame.image, head))
