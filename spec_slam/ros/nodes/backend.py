"""The `backend` node: keyframes in; map updates, map to odom and the map itself out."""

from collections import deque
from functools import partial
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.clock import Clock
from std_msgs.msg import UInt8MultiArray

from spec_slam.backend.backend import Backend
from spec_slam.backend.map_session import MapSession
from spec_slam.frontend.result import State
from spec_slam.geometry.poses import T_BODY_OPTICAL, invert
from spec_slam.io.output import check_writable
from spec_slam.io.sync.static_transforms import pose_of
from spec_slam.mappers.reconstruction import check_mappers
from spec_slam.report.run_log import RunLog
from spec_slam.ros import convert, topics
from spec_slam.ros.display.map_view import MapView
from spec_slam.ros.nodes.base import BACKLOG, SlamNode
from spec_slam.ros.nodes.map_services import MapServices
from spec_slam.ros.transport.internal import BackendStatus, FrameReport
from spec_slam.ros.transport.map_to_odom import MapToOdom
from spec_slam.ros.transport.snapshot_server import SnapshotServer
from spec_slam.runtime.warnings import Warnings
from spec_slam.session.results import Results
from spec_slam.session.warm_up import warm_up_tracker
from spec_slam.types.findings import Finding
from spec_slam.types.materials import ShinyPatches
from spec_slam.types.messages import FrameNote, Keyframe
from spec_slam.types.objects import Examination, ObjectReport


class BackendNode(SlamNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._out = Path(self.config.ros.output_dir).expanduser() if self.config.ros.output_dir else None
        if self._out:
            check_writable(self._out)
            check_mappers(self.config)
        self._warnings = Warnings()
        self._map_session = MapSession(self.config, keep_history=self._out is not None)
        MapServices(self, self._map_session, self._on_new_map)
        scratch = Backend(self.config)
        for keyframe in warm_up_tracker(self.config):
            scratch.process(keyframe)
        # After a restart, the tracker goes on from the last keyframe that was saved.
        self._received = deque([-1, *self._map_session.backend.map.keyframes["id"][-1:].tolist()], maxlen=100)
        self._segment, self._ended_segment, self._segments = -1, -1, set[int]()
        self._run_log, self._snapshots = RunLog(), SnapshotServer(self, self._map_session)
        self._stamp_ns, self._T_camera_body = 0, invert(T_BODY_OPTICAL)
        self._map_to_odom, self._view = MapToOdom(self), MapView(self)
        self._updates = self.create_publisher(UInt8MultiArray, topics.UPDATES, 1)
        self._status = self.create_publisher(UInt8MultiArray, topics.STATUS, 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        self.create_subscription(UInt8MultiArray, topics.KEYFRAMES, self._on_keyframe, 1)
        self.create_subscription(UInt8MultiArray, topics.FRAMES, self._on_frame, BACKLOG)
        for topic, kind in (
            (topics.EXAMINATIONS, Examination),
            (topics.REPORTS, ObjectReport),
            (topics.PATCHES, ShinyPatches),
        ):
            self.create_subscription(UInt8MultiArray, topic, partial(self._on_finding, kind), BACKLOG)
        if self._out:
            self.create_subscription(UInt8MultiArray, topics.NOTES, self._on_note, BACKLOG)
        self.create_subscription(PoseWithCovarianceStamped, topics.INITIAL_POSE, self._on_initial_pose, 1)
        self.create_timer(0.25, self._send_status, clock=Clock())
        self.create_timer(1.0, self._show, clock=Clock())
        self.get_logger().info("ready")

    def finish(self) -> None:
        if not self._segments:
            return
        try:
            self._map_session.flush()  # first, in case the adjustment is cut short
        finally:
            results = Results.of(self.config, self._run_log, self._map_session.finish())
            results.summary["warnings"] = self._warnings.messages
            try:
                self._map_session.flush()
            finally:
                if self._out:
                    results.complete(self._out)
                    if results.model.shiny:
                        self._map_session.note(results.model.shiny)
                        self._map_session.flush()
                    self.get_logger().info(f"results are in {self._out}")

    def _on_keyframe(self, message: UInt8MultiArray) -> None:
        keyframe = Keyframe.from_bytes(message.data)
        if keyframe.id not in self._received:
            self._received.append(keyframe.id)
            if keyframe.segment != self._ended_segment:
                self._segment = keyframe.segment
                self._segments.add(keyframe.segment)
                self._updates.publish(convert.packed(self._map_session.process(keyframe)))
                self._view.changed()
        self._send_status()

    def _on_frame(self, message: UInt8MultiArray) -> None:
        report = FrameReport.from_bytes(message.data)
        self._stamp_ns, self._T_camera_body = report.stamp_ns, report.T_camera_body
        if self._out:
            self._run_log.poses.add(report.pose)
        if report.state != State.INITIALISING:
            self._map_to_odom.note(report)
            self._map_to_odom.publish(report.stamp_ns)

    def _on_finding(self, kind: type[Finding], message: UInt8MultiArray) -> None:
        self._map_session.note(kind.from_bytes(message.data))
        self._view.changed()

    def _on_note(self, message: UInt8MultiArray) -> None:
        self._run_log.add(FrameNote.from_bytes(message.data))

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        T_map_body, frame = pose_of(message.pose.pose.position, message.pose.pose.orientation), message.header.frame_id
        if T_map_body is None or frame not in ("", self.config.ros.map_frame):
            self.get_logger().warning(
                f"ignored an initial pose in {frame!r}; expected a valid one in {self.config.ros.map_frame!r}"
            )
            return
        self._map_session.hint(T_map_body @ invert(self._T_camera_body))
        self._end_segment()

    def _on_new_map(self) -> None:
        self._run_log, self._segments = RunLog(), set()
        self._view.changed()
        self._end_segment()

    def _end_segment(self) -> None:
        self._ended_segment = self._segment
        self._send_status()

    def _send_status(self) -> None:
        self._status.publish(convert.packed(BackendStatus(self._received[-1], self._ended_segment)))
        self._map_session.autosave()

    def _show(self) -> None:
        backend, now_ns = self._map_session.backend, self.get_clock().now().nanoseconds
        figures = {
            "keyframes": len(backend.map.keyframes),
            "landmarks": backend.map.landmarks["alive"].sum(),
            "loops": len(backend.loops),
        }
        level = DiagnosticStatus.ERROR if self._map_session.fault else DiagnosticStatus.OK
        text = self._map_session.fault or ("localising" if self._map_session.localizing else "mapping")
        self._diagnostics.publish(convert.diagnostics(now_ns, "backend", level, text, figures))
        head = convert.header(self._stamp_ns, self.config.ros.map_frame)
        self._snapshots.snapshot_index()
        self._view.show(backend, head, self._segments, self._T_camera_body)
