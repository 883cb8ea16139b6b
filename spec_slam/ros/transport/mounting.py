"""Where the camera sits on the robot."""

import logging
import time

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from spec_slam.geometry.poses import T_BODY_OPTICAL, Array
from spec_slam.io.sync.static_transforms import StaticTransforms
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import BACKLOG

_log = logging.getLogger(__name__)

_PATIENCE_S = 1.0


class Mounting:
    def __init__(self, node: Node, base_frame: str) -> None:
        self.transforms, self._base_frame, self._since_s = StaticTransforms(), base_frame, time.monotonic()
        node.create_subscription(TFMessage, topics.TF_STATIC, self.transforms.add, BACKLOG)

    def body(self, camera_frame: str) -> tuple[str, Array]:
        """The frame whose pose is published, and T_body_camera. The mounting is never guessed."""
        T_base_camera = self.transforms.between(self._base_frame, camera_frame)
        return self.transforms.to_root(camera_frame) if T_base_camera is None else (self._base_frame, T_base_camera)

    def first_pose(self, camera_frame: str) -> tuple[Array, bool]:
        """T_odom_camera at the start, and whether it is a robot's. Waits a moment for latched transforms."""
        while self.body(camera_frame)[0] != self._base_frame and time.monotonic() - self._since_s < _PATIENCE_S:
            time.sleep(0.02)
        body, T_body_camera = self.body(camera_frame)
        if body != self._base_frame:
            _log.warning(
                "tf_static does not link %s to %s, so poses are those of %s", self._base_frame, camera_frame, body
            )
        is_mounted = body == self._base_frame
        return T_body_camera if is_mounted or body != camera_frame.lstrip("/") else T_BODY_OPTICAL, is_mounted
