"""What the `tracker` node publishes for each frame."""

import time

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray
from tf2_msgs.msg import TFMessage

from spec_slam.frontend.result import State, TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import invert
from spec_slam.report.notes import NoteTaker
from spec_slam.report.overlay import overlay
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import BACKLOG, SlamNode
from spec_slam.ros.transport.envelope import packed
from spec_slam.ros.transport.internal import FrameReport
from spec_slam.ros.transport.map_to_odom import MapToOdom
from spec_slam.ros.transport.mounting import Mounting
from spec_slam.types.frame import Frame

_PICTURE_INTERVAL_S = 0.2


class TrackerOutput:
    def __init__(self, node: SlamNode, mounting: Mounting, tracker: Tracker) -> None:
        self._tracker, self._note_taker = tracker, NoteTaker(tracker)
        self._config, self._mounting, self._map_to_odom = node.config.ros, mounting, MapToOdom(node)
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        self._odometry = node.create_publisher(Odometry, topics.ODOM, 10)
        self._pose = node.create_publisher(PoseWithCovarianceStamped, topics.POSE, 10)
        self._uncertainty = node.create_publisher(Image, topics.UNCERTAINTY, 1)
        self._overlay = node.create_publisher(Image, topics.OVERLAY, 1)
        self._frames = node.create_publisher(UInt8MultiArray, topics.FRAMES, BACKLOG)
        self._notes = node.create_publisher(UInt8MultiArray, topics.NOTES, BACKLOG)
        self._last_stamp_ns, self._pictured_s = 0, 0.0

    def publish_pose(self, result: TrackResult, camera_frame: str) -> None:
        if result.T_odom_camera is None:
            return
        body, T_body_camera = self._mounting.body(camera_frame)
        interval_s = min(max((result.stamp_ns - self._last_stamp_ns) * 1e-9, 1e-3), 0.1)
        self._last_stamp_ns, head = result.stamp_ns, convert.header(result.stamp_ns, self._config.odom_frame)
        self._odometry.publish(convert.odometry(head, body, result, T_body_camera, interval_s))
        if self._config.publish_odom_tf:
            link = self._config.odom_frame, body, result.T_odom_camera @ invert(T_body_camera)
            self._tf.publish(convert.transforms(result.stamp_ns, link))
        if self._pose.get_subscription_count() and (T_map_camera := result.T_map_camera) is not None:
            pose = convert.pose_with_covariance(T_map_camera, result.covariance, T_body_camera)
            head = convert.header(result.stamp_ns, self._config.map_frame)
            self._pose.publish(PoseWithCovarianceStamped(header=head, pose=pose))

    def report(self, result: TrackResult, camera_frame: str, backend_is_up: bool) -> None:
        """While the back end is away, the tracker repeats its last correction, so that the robot keeps its tf tree."""
        if result.pose is None or result.T_odom_camera is None:
            return
        body, T_body_camera = self._mounting.body(camera_frame)
        T_map_odom = result.pose.T_map_camera @ invert(result.T_odom_camera)
        for pose, state in (*((pose, State.INITIALISING) for pose in result.earlier), (result.pose, result.state)):
            report = FrameReport(
                **vars(pose),
                T_map_odom=T_map_odom,
                state=state.value,
                body_frame=body,
                T_camera_body=invert(T_body_camera),
            )
            self._frames.publish(packed(report))
        self._map_to_odom.note(report)
        if not backend_is_up:
            self._map_to_odom.publish(result.stamp_ns)

    def note(self, frame: Frame, result: TrackResult, latency_s: float) -> None:
        """The back end may be discovered after the first frames, and its results need those too."""
        if self._config.output_dir or self._notes.get_subscription_count():
            self._notes.publish(packed(self._note_taker.note(frame, result, latency_s)))

    def publish_pictures(self, result: TrackResult, frame: Frame, camera_frame: str) -> None:
        watched = self._uncertainty.get_subscription_count() or self._overlay.get_subscription_count()
        if watched and time.monotonic() - self._pictured_s > _PICTURE_INTERVAL_S:
            self._pictured_s, head = time.monotonic(), convert.header(frame.stamp_ns, camera_frame)
            self._uncertainty.publish(convert.image(self._tracker.mask.image(), head))
            if self._overlay.get_subscription_count():
                self._overlay.publish(convert.image(overlay(frame.image, self._tracker.mask, result), head))
