"""The tracker's place in the transform tree: it listens to the robot's, and broadcasts odom and map above it."""

import logging
import time
from collections import deque

from tf2_msgs.msg import TFMessage

from spec_slam.frontend.result import TrackResult
from spec_slam.geometry.poses import Array, invert
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.sync.robot import Robot
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import BACKLOG, SlamNode

_log = logging.getLogger(__name__)

_PATIENCE_S, _LEAST_PATIENCE_S = 1.0, 0.15
# Map to odom is dated ahead, as AMCL does, so that a lookup at the present time need not wait for the next frame.
_VALID_FOR_NS, _REPEAT_NS = 500_000_000, 45_000_000


class Frames:
    def __init__(self, node: SlamNode) -> None:
        self._node, self._config, self._since_s = node, node.config.ros, time.monotonic()
        self.robot, self._owns_odom = Robot(self._config), self._config.publish_odom_tf
        self._own_stamps_ns = deque[int](maxlen=300)
        self._T_map_odom: Array | None = None
        self._repeated_ns, self._missing_since_s = 0, dict[str, float]()
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        node.create_subscription(TFMessage, topics.TF_STATIC, self.robot.transforms.add_static, BACKLOG)
        node.create_subscription(TFMessage, topics.TF, self._hear, 100)

    def wait_for_mounting(self, camera_frame: str) -> None:
        """Before the first frame, and only for a moment. The mounting is never guessed."""
        deadline_s = max(self._since_s + _PATIENCE_S, time.monotonic() + _LEAST_PATIENCE_S)
        while not self.robot.carries(camera_frame) and time.monotonic() < deadline_s:
            time.sleep(0.02)
        if (body := self.body(camera_frame)) != self._config.base_frame:
            _log.warning(
                "tf does not link %s to %s, so poses are those of %s", self._config.base_frame, camera_frame, body
            )

    def body(self, camera_frame: str) -> str:
        """The frame whose pose is published."""
        return self._config.base_frame if self.robot.carries(camera_frame) else self.robot.root(camera_frame)

    def camera_in(self, frame: str, camera_frame: str, stamp_ns: int) -> Array | None:
        """One late transform is no fault."""
        if (pose := self.robot.camera_in(frame, camera_frame, stamp_ns)) is not None:
            self._missing_since_s.pop(frame, None)
        elif time.monotonic() - self._missing_since_s.setdefault(frame, time.monotonic()) > _PATIENCE_S:
            self._node.report_fault(f"tf has no transform from {frame} to {camera_frame} at the images' times")
        return pose

    def broadcast(self, result: TrackResult, camera_frame: str) -> None:
        """While the place is unknown, the last correction stands."""
        T_odom_camera, root = result.T_odom_camera, self.robot.root(camera_frame)
        if self._owns_odom and T_odom_camera is not None:
            if (T_root_camera := self.camera_in(root, camera_frame, result.stamp_ns)) is not None:
                self._own_stamps_ns.append(result.stamp_ns)
                link = self._config.odom_frame, root, T_odom_camera @ invert(T_root_camera)
                self._tf.publish(convert.transforms(result.stamp_ns, link))
        elif self._config.publish_map_tf and not self._owns_odom:
            T_odom_camera = self.camera_in(self._config.odom_frame, camera_frame, result.stamp_ns)
        if result.T_map_camera is not None and T_odom_camera is not None:
            self._T_map_odom = result.T_map_camera @ invert(T_odom_camera)
        if self._owns_odom or not self._repeated_ns:
            self._send_correction(result.stamp_ns)

    def _hear(self, message: TFMessage) -> None:
        """Another node's odometry keeps the correction coming, whether or not images do."""
        self.robot.transforms.add(message)
        for link in message.transforms:
            is_odometry = link.header.frame_id.lstrip("/") == self._config.odom_frame
            if is_odometry and self.robot.carries(link.child_frame_id) and stamp_of(link) not in self._own_stamps_ns:
                if self._owns_odom:
                    self._owns_odom, self._T_map_odom = False, None
                    _log.info("another node broadcasts %s, so this one does not", self._config.odom_frame)
                if abs(stamp_of(link) - self._repeated_ns) > _REPEAT_NS:
                    self._send_correction(stamp_of(link))

    def _send_correction(self, stamp_ns: int) -> None:
        if self._config.publish_map_tf and (T_map_odom := self._T_map_odom) is not None:
            self._repeated_ns, link = stamp_ns, (self._config.map_frame, self._config.odom_frame, T_map_odom)
            self._tf.publish(convert.transforms(stamp_ns + _VALID_FOR_NS, link))
