"""What the `tracker` node publishes for each frame."""

import time
from dataclasses import dataclass

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray
from tf2_msgs.msg import TFMessage

from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array, invert
from spec_slam.core.messages import FramePose
from spec_slam.ros import convert, topics
from spec_slam.ros.mounting import Mounting
from spec_slam.ros.node import BACKLOG, SlamNode
from spec_slam.tracking.overlay import overlay
from spec_slam.tracking.result import State, TrackResult
from spec_slam.tracking.tracker import Tracker

_PICTURE_INTERVAL_S = 0.2


@dataclass(frozen=True)
class FrameReport(FramePose):
    """What the back end needs of each frame, for the path and for map to odom."""

    is_tracking: bool
    body_frame: str
    T_camera_body: Array


class TrackerOutput:
    def __init__(self, node: SlamNode, mounting: Mounting) -> None:
        self._config, self._mounting = node.config.ros, mounting
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        self._odometry = node.create_publisher(Odometry, topics.ODOM, 10)
        self._pose = node.create_publisher(PoseWithCovarianceStamped, topics.POSE, 10)
        self._uncertainty = node.create_publisher(Image, topics.UNCERTAINTY, 1)
        self._overlay = node.create_publisher(Image, topics.OVERLAY, 1)
        self._keyframes = node.create_publisher(UInt8MultiArray, topics.KEYFRAMES, BACKLOG)
        self._frames = node.create_publisher(UInt8MultiArray, topics.FRAMES, BACKLOG)
        self._last_stamp_ns, self._pictured_s = 0, 0.0

    def publish_pose(self, result: TrackResult, camera_frame: str) -> None:
        if result.pose is None:
            return
        body, T_body_camera = self._mounting.body(camera_frame)
        T_odom_body = result.pose.T_odom_camera @ invert(T_body_camera)
        covariance, velocity = convert.in_base(T_body_camera, result.covariance, result.velocity)
        interval_s, self._last_stamp_ns = min(abs(result.stamp_ns - self._last_stamp_ns) * 1e-9, 0.1), result.stamp_ns
        head = convert.header(result.stamp_ns, self._config.odom_frame)
        self._odometry.publish(convert.odometry(head, body, T_odom_body, covariance, velocity, max(interval_s, 1e-3)))
        if self._config.publish_odom_tf:
            self._tf.publish(convert.transforms(result.stamp_ns, (self._config.odom_frame, body, T_odom_body)))
        if result.state is State.TRACKING and self._pose.get_subscription_count():
            pose = convert.pose_with_covariance(result.pose.T_map_odom @ T_odom_body, covariance)
            head = convert.header(result.stamp_ns, self._config.map_frame)
            self._pose.publish(PoseWithCovarianceStamped(header=head, pose=pose))

    def publish_rest(self, result: TrackResult, frame: Frame, camera_frame: str, tracker: Tracker) -> None:
        if result.keyframe is not None:
            self._keyframes.publish(convert.packed(result.keyframe))
        if result.pose is not None:
            body, T_body_camera = self._mounting.body(camera_frame)
            report = FrameReport(
                **vars(result.pose),
                is_tracking=result.state is State.TRACKING,
                body_frame=body,
                T_camera_body=invert(T_body_camera),
            )
            self._frames.publish(convert.packed(report))
        watched = self._uncertainty.get_subscription_count() or self._overlay.get_subscription_count()
        if watched and time.monotonic() - self._pictured_s > _PICTURE_INTERVAL_S:
            self._pictured_s, mask, head = (
                time.monotonic(),
                tracker.mask(frame),
                convert.header(frame.stamp_ns, camera_frame),
            )
            self._uncertainty.publish(convert.image(mask.image(), head))
            if self._overlay.get_subscription_count():
                self._overlay.publish(convert.image(overlay(frame.image, mask, result), head))
