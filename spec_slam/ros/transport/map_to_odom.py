"""Broadcasts map to odom, whichever node owns odom."""

from tf2_msgs.msg import TFMessage

from spec_slam.frontend.result import State
from spec_slam.geometry.poses import Array, invert
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.sync.pose_history import PoseHistory
from spec_slam.io.sync.static_transforms import pose_of
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.internal import FrameReport
from spec_slam.ros.transport.mounting import Mounting

# Dated ahead, as AMCL does, so that a lookup at the present time need not wait for the next frame.
_VALID_FOR_NS = 200_000_000


class MapToOdom:
    def __init__(self, node: SlamNode) -> None:
        self._config, self._foreign = node.config.ros, PoseHistory()
        self._tf = node.create_publisher(TFMessage, topics.TF, 100)
        self._T_map_odom: Array | None = None
        if self._config.publish_map_tf and not self._config.publish_odom_tf:
            self._mounting = Mounting(node, self._config.base_frame)
            node.create_subscription(TFMessage, topics.TF, self._hear, 100)

    def note(self, report: FrameReport) -> None:
        """While the place is unknown, the last known correction stands."""
        if report.state in (State.TRACKING, State.COASTING):
            found = report.T_map_odom if self._config.publish_odom_tf else self._from_foreign_odometry(report)
            self._T_map_odom = self._T_map_odom if found is None else found

    def publish(self, stamp_ns: int) -> None:
        if self._config.publish_map_tf and self._T_map_odom is not None:
            link = self._config.map_frame, self._config.odom_frame, self._T_map_odom
            self._tf.publish(convert.transforms(stamp_ns + _VALID_FOR_NS, link))

    def _hear(self, message: TFMessage) -> None:
        for link in message.transforms:
            if link.header.frame_id == self._config.odom_frame:
                self._foreign.add(
                    stamp_of(link), link.child_frame_id, pose_of(link.transform.translation, link.transform.rotation)
                )

    def _from_foreign_odometry(self, report: FrameReport) -> Array | None:
        if (T_odom_child := self._foreign.at(report.stamp_ns)) is None:
            return None
        if (T_body_child := self._mounting.transforms.between(report.body_frame, self._foreign.child_frame)) is None:
            return None
        return report.T_map_camera @ report.T_camera_body @ T_body_child @ invert(T_odom_child)
