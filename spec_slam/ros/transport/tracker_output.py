"""What the `tracker` node publishes for each frame."""

import logging
import time
from dataclasses import replace
from threading import Lock

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from spec_slam.frontend.result import State, TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import invert, to_twist
from spec_slam.report.notes import NoteTaker
from spec_slam.report.overlay import overlay
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import BACKLOG, SlamNode
from spec_slam.ros.transport.envelope import packed
from spec_slam.ros.transport.frames import Frames
from spec_slam.ros.transport.internal import FrameReport
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_PICTURE_INTERVAL_S = 0.2


class TrackerOutput:
    def __init__(self, node: SlamNode, frames: Frames, tracker: Tracker) -> None:
        self._tracker, self._note_taker = tracker, NoteTaker(tracker)
        self._node, self._config, self._tree = node, node.config.ros, frames
        self._own_odometry = node.create_publisher(Odometry, topics.OWN_ODOM, 10)
        wheel_topic = node.config.input.wheel_topic
        is_taken = wheel_topic and node.resolve_topic_name(wheel_topic) == node.resolve_topic_name(topics.ODOM)
        self._odometry = None if is_taken else node.create_publisher(Odometry, topics.ODOM, 10)
        self._odometry_lock = Lock()
        self._pose = node.create_publisher(PoseWithCovarianceStamped, topics.POSE, 10)
        self._uncertainty = node.create_publisher(Image, topics.UNCERTAINTY, 1)
        self._overlay = node.create_publisher(Image, topics.OVERLAY, 1)
        self._frames = node.create_publisher(UInt8MultiArray, topics.FRAMES, BACKLOG)
        self._notes = node.create_publisher(UInt8MultiArray, topics.NOTES, BACKLOG)
        self._last_stamp_ns, self._pictured_s = 0, 0.0
        self._body, self._T_body_camera = "", np.eye(4)

    def give_way(self) -> None:
        """`odom` is left to the wheels if they publish it, since two odometries on one topic are both wrong."""
        with self._odometry_lock:
            if self._odometry and self._node.others_publishing(self._odometry.topic_name):
                _log.info(
                    "another node publishes %s, so ours is only on %s",
                    self._odometry.topic_name,
                    self._own_odometry.topic_name,
                )
                self._node.destroy_publisher(self._odometry)
                self._odometry = None

    def publish_pose(self, result: TrackResult, camera_frame: str) -> None:
        self._tree.broadcast(result, camera_frame)
        body = self._tree.body(camera_frame)
        if (
            result.T_odom_camera is None
            or (T_body_camera := self._tree.camera_in(body, camera_frame, result.stamp_ns)) is None
        ):
            return
        interval_s = max((result.stamp_ns - self._last_stamp_ns) * 1e-9, 1e-3)
        joint_velocity = to_twist(invert(self._T_body_camera) @ T_body_camera) / interval_s * (body == self._body)
        self._last_stamp_ns, self._body, self._T_body_camera = result.stamp_ns, body, T_body_camera
        of_body = replace(result, velocity=result.velocity - joint_velocity * result.velocity.any())
        head = convert.header(result.stamp_ns, self._config.odom_frame)
        odometry = convert.odometry(head, body, of_body, T_body_camera)
        with self._odometry_lock:
            if self._odometry:
                self._odometry.publish(odometry)
        if self._own_odometry.get_subscription_count():
            self._own_odometry.publish(odometry)
        if self._pose.get_subscription_count() and (T_map_camera := result.T_map_camera) is not None:
            pose = convert.pose_with_covariance(T_map_camera, result.covariance, T_body_camera)
            head = convert.header(result.stamp_ns, self._config.map_frame)
            self._pose.publish(PoseWithCovarianceStamped(header=head, pose=pose))

    def report(self, result: TrackResult) -> None:
        if result.pose is not None:
            for pose, state in (*((pose, State.INITIALISING) for pose in result.earlier), (result.pose, result.state)):
                report = FrameReport(**vars(pose), state=state.value, T_camera_body=invert(self._T_body_camera))
                self._frames.publish(packed(report))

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
