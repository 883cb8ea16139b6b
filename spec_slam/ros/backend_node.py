"""The `backend` node: keyframes in; map updates, map to odom, the path and the landmarks out."""

from collections import Counter
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs import msg as nav_msgs
from rclpy.clock import Clock
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

from spec_slam.backend.backend import Backend
from spec_slam.core.messages import Keyframe
from spec_slam.core.output import check_writable
from spec_slam.core.trajectory import Trajectory
from spec_slam.results import Results
from spec_slam.ros import convert, topics
from spec_slam.ros.map_to_odom import MapToOdom
from spec_slam.ros.node import BACKLOG, LATCHED, SlamNode
from spec_slam.ros.tracker_output import FrameReport
from spec_slam.tracking.result import State
from spec_slam.warm_up import rehearse_tracking

_MOST_PATH_POSES = 500


class BackendNode(SlamNode):
    def __init__(self) -> None:
        super().__init__("backend")
        self._out = Path(self.config.ros.output_dir).expanduser() if self.config.ros.output_dir else None
        if self._out:
            check_writable(self._out)
        rehearsal = Backend(self.config)
        for keyframe in rehearse_tracking():
            rehearsal.process(keyframe)
        self._backend = Backend(self.config)
        self._reports: list[FrameReport] = []
        self._last: FrameReport | None = None
        self._shown: dict[str, int] = {}
        self._map_to_odom = MapToOdom(self) if self.config.ros.publish_map_tf else None
        self._updates = self.create_publisher(UInt8MultiArray, topics.UPDATES, 1)
        self._path = self.create_publisher(nav_msgs.Path, topics.PATH, LATCHED)
        self._landmarks = self.create_publisher(PointCloud2, topics.LANDMARKS, LATCHED)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        self.create_subscription(UInt8MultiArray, topics.KEYFRAMES, self._on_keyframe, BACKLOG)
        self.create_subscription(UInt8MultiArray, topics.FRAMES, self._on_frame, BACKLOG)
        self.create_timer(1.0, self._show, clock=Clock())
        self.get_logger().info("ready")

    def finish(self) -> None:
        if self._out and self._reports:
            states = Counter(State.TRACKING if report.is_tracking else State.LOST for report in self._reports)
            Results.of(self.config, self._reports, self._backend.finish(), states).save(self._out)
            self.get_logger().info(f"results are in {self._out}")

    def _on_keyframe(self, message: UInt8MultiArray) -> None:
        self._updates.publish(convert.packed(self._backend.process(Keyframe.from_bytes(message.data))))

    def _on_frame(self, message: UInt8MultiArray) -> None:
        self._last = report = FrameReport.from_bytes(message.data)
        if self._out:
            self._reports.append(report)
        if self._map_to_odom:
            self._map_to_odom.publish(report)

    def _show(self) -> None:
        summary = self._backend.summary()
        figures = {"keyframes": len(summary.keyframes), "landmarks": summary.landmarks, "loops": summary.loops}
        now_ns = self.get_clock().now().nanoseconds
        self._diagnostics.publish(convert.diagnostics(now_ns, "backend", DiagnosticStatus.OK, "mapping", dict(figures)))
        keyframes = summary.keyframes[summary.keyframes["submap"] == summary.main_submap]
        if self._last is None or not len(keyframes):
            return
        head = convert.header(self._last.stamp_ns, self.config.ros.map_frame)
        if self._is_stale(self._path, len(summary.keyframes)):
            shown = keyframes[np.unique(np.linspace(0, len(keyframes) - 1, _MOST_PATH_POSES).astype(int))]
            self._path.publish(
                convert.path(Trajectory(shown["stamp_ns"], shown["T_map_camera"] @ self._last.T_camera_body), head)
            )
        if self._is_stale(self._landmarks, len(summary.keyframes)):
            self._landmarks.publish(convert.cloud(*self._backend.main_landmarks(), head))

    def _is_stale(self, publisher: Publisher, version: int) -> bool:
        """True once for each version of the map, and only while somebody looks."""
        if not publisher.get_subscription_count() or self._shown.get(publisher.topic_name) == version:
            return False
        self._shown[publisher.topic_name] = version
        return True
