"""Broadcasts map to odom, whichever node owns odom."""

from collections import deque

import numpy as np
from tf2_msgs.msg import TFMessage

from spec_slam.core.geometry import Array, invert
from spec_slam.ros import convert, topics
from spec_slam.ros.mounting import Mounting
from spec_slam.ros.node import SlamNode
from spec_slam.ros.tracker_output import FrameReport
from spec_slam.sources.ros_messages import stamp_of
from spec_slam.sources.static_transforms import pose_of

# Dated ahead, as AMCL does, so that a lookup at the present time need not wait for the next frame.
_VALID_FOR_NS = 200_000_000
_SAME_INSTANT_NS = 50_000_000


class MapToOdom:
    def __init__(self, node: SlamNode) -> None:
        self._config = node.config.ros
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        self._T_map_odom: Array | None = None
        self._foreign: deque[tuple[int, str, Array]] = deque(maxlen=500)
        if not self._config.publish_odom_tf:
            self._mounting = Mounting(node, self._config.base_frame)
            node.create_subscription(TFMessage, topics.TF, self._hear, 100)

    def publish(self, report: FrameReport) -> None:
        """While the place is unknown, the last known correction stands."""
        if report.is_tracking:
            found = report.T_map_odom if self._config.publish_odom_tf else self._from_foreign_odometry(report)
            self._T_map_odom = self._T_map_odom if found is None else found
        if self._T_map_odom is not None:
            link = self._config.map_frame, self._config.odom_frame, self._T_map_odom
            self._tf.publish(convert.transforms(report.stamp_ns + _VALID_FOR_NS, link))

    def _hear(self, message: TFMessage) -> None:
        for link in message.transforms:
            if link.header.frame_id == self._config.odom_frame:
                pose = pose_of(link.transform.translation, link.transform.rotation)
                if pose is not None:
                    self._foreign.append((stamp_of(link), link.child_frame_id, pose))

    def _from_foreign_odometry(self, report: FrameReport) -> Array | None:
        gaps_ns = np.abs([stamp_ns - report.stamp_ns for stamp_ns, _, _ in self._foreign])
        if gaps_ns.min(initial=_SAME_INSTANT_NS) >= _SAME_INSTANT_NS:
            return None
        _, child, T_odom_child = self._foreign[gaps_ns.argmin()]
        T_body_child = self._mounting.transforms.between(report.body_frame, child)
        if T_body_child is None:
            return None
        return np.asarray(
            report.T_map_odom @ report.T_odom_camera @ report.T_camera_body @ T_body_child @ invert(T_odom_child)
        )
