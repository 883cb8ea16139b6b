"""The `backend` node: keyframes in; map updates and the map itself out."""

from collections import deque
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.clock import Clock
from std_msgs.msg import UInt8MultiArray

from spec_slam.backend.backend import Backend
from spec_slam.backend.map_session import MapSession
from spec_slam.backend.places.last_pose import LastPose
from spec_slam.backend.process import LocalBackend
from spec_slam.geometry.poses import T_BODY_OPTICAL, invert
from spec_slam.io.sync.transforms import pose_of
from spec_slam.mappers.reconstruction import check_mappers
from spec_slam.ros import convert, topics
from spec_slam.ros.display.map_view import MapView
from spec_slam.ros.nodes.base import BACKLOG, SlamNode
from spec_slam.ros.nodes.map_services import MapServices
from spec_slam.ros.transport.envelope import packed, subscribe
from spec_slam.ros.transport.internal import BackendStatus, FrameReport
from spec_slam.ros.transport.snapshot_server import SnapshotServer
from spec_slam.runtime.warnings import Warnings
from spec_slam.session.session import Session
from spec_slam.session.warm_up import warm_up_tracker
from spec_slam.types.findings import Finding
from spec_slam.types.hint import Hint
from spec_slam.types.materials import ShinyPatches
from spec_slam.types.messages import FrameNote, Keyframe
from spec_slam.types.objects import Examination, ObjectReport
from spec_slam.types.segments import Reflectors


class BackendNode(SlamNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        out = self.config.ros.output_dir
        if out:
            check_mappers(self.config)
        self._warnings = Warnings()
        self._map_session = MapSession(self.config, keep_history=bool(out))
        # Without a folder, nobody would get what the mappers make at the end.
        config = self.config if out else self.config.updated({"dense.enabled": False})
        self._session = Session(config, out, LocalBackend(self._map_session))
        MapServices(self, self._map_session, self._on_new_map)
        self._last_pose = LastPose(Path(self.config.map.path).expanduser()) if self.config.map.localize else None
        if self._last_pose and not self.config.map.start and (hint := self._last_pose.read()):
            self._map_session.hint(hint)
        scratch = Backend(self.config)
        for keyframe in warm_up_tracker(self.config):
            scratch.process(keyframe)
        # After a restart, the tracker goes on from the last keyframe that was saved.
        self._received = deque([-1, *self._map_session.backend.map.keyframes["id"][-1:].tolist()], maxlen=100)
        self._segment, self._ended_segment, self._segments = -1, -1, set[int]()
        self._snapshots = SnapshotServer(self, self._map_session)
        self._stamp_ns, self._T_camera_body = 0, invert(T_BODY_OPTICAL)
        self._view = MapView(self)
        self._updates = self.create_publisher(UInt8MultiArray, topics.UPDATES, BACKLOG)
        self._status = self.create_publisher(UInt8MultiArray, topics.STATUS, 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        subscribe(self, Keyframe, topics.KEYFRAMES, self._on_keyframe, 1)
        subscribe(self, FrameReport, topics.FRAMES, self._on_frame, BACKLOG)
        subscribe(self, Examination, topics.EXAMINATIONS, self._on_finding, BACKLOG)
        subscribe(self, ObjectReport, topics.REPORTS, self._on_finding, BACKLOG)
        subscribe(self, ShinyPatches, topics.PATCHES, self._on_finding, BACKLOG)
        subscribe(self, Reflectors, topics.FOUND_REFLECTORS, self._on_finding, BACKLOG)
        if out:
            subscribe(self, FrameNote, topics.NOTES, lambda note: self._session.run_log.add(note), BACKLOG)
        self.create_subscription(PoseWithCovarianceStamped, topics.INITIAL_POSE, self._on_initial_pose, 1)
        self.create_timer(0.25, self._send_status, clock=Clock())
        self.create_timer(1.0, self._show, clock=Clock())
        self.get_logger().info("ready")

    def finish(self, error: BaseException | None) -> None:
        try:
            if self._segments and error is None:
                self._session.finish(warnings=self._warnings.messages)
                if self._session.out:
                    self.get_logger().info(f"results are in {self._session.out}")
        finally:
            self._session.close(error)

    def _on_keyframe(self, keyframe: Keyframe) -> None:
        if keyframe.id not in self._received:
            self._received.append(keyframe.id)
            is_stale = keyframe.camera_number and self._segment == self._ended_segment
            if keyframe.segment != self._ended_segment and not is_stale:
                if not keyframe.camera_number:
                    self._segment = keyframe.segment
                    self._segments.add(keyframe.segment)
                self._updates.publish(packed(self._map_session.process(keyframe)))
                self._view.changed()
                if self._map_session.backend.loops[-1:] and self._map_session.backend.loops[-1][0] == keyframe.id:
                    self.get_logger().info("closed a loop")
        self._send_status()

    def _on_frame(self, report: FrameReport) -> None:
        self._stamp_ns, self._T_camera_body = report.stamp_ns, report.T_camera_body
        if self._session.out:
            self._session.run_log.add_pose(report.pose, report.state)

    def _on_finding(self, finding: Finding) -> None:
        self._map_session.note(finding)
        self._view.changed()

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        T_map_body, frame = pose_of(message.pose.pose.position, message.pose.pose.orientation), message.header.frame_id
        if T_map_body is None or frame not in ("", self.config.ros.map_frame):
            self.get_logger().warning(
                f"ignored an initial pose in {frame!r}; expected a valid one in {self.config.ros.map_frame!r}"
            )
            return
        self.get_logger().info("received a pose, at x {:.2f} y {:.2f}".format(*T_map_body[:2, 3]))
        x_m2, y_m2, yaw_rad2 = np.nan_to_num(message.pose.covariance[[0, 7, 35]]).clip(0, 100)
        has_frames = self._stamp_ns > 0  # until then, the mounting is unknown here
        pose = T_map_body @ invert(self._T_camera_body) if has_frames else T_map_body
        self._map_session.hint(Hint(pose, max(x_m2, y_m2) ** 0.5, yaw_rad2**0.5, is_of_base=not has_frames))
        self._end_segment()

    def _on_new_map(self) -> None:
        self._session.start_again()
        self._segments, self._last_pose = set(), None
        self._view.changed()
        self._end_segment()

    def _end_segment(self) -> None:
        self._ended_segment = self._segment
        self._send_status()

    def _send_status(self) -> None:
        self._status.publish(packed(BackendStatus(self._received[-1], self._ended_segment)))
        self._map_session.autosave()

    def _show(self) -> None:
        backend, now_ns = self._map_session.backend, self.get_clock().now().nanoseconds
        figures = {
            "keyframes": len(backend.map.keyframes),
            "landmarks": backend.map.landmarks["alive"].sum(),
            "loops": len(backend.loops),
        }
        fault = self._map_session.fault or self.fault
        level = DiagnosticStatus.ERROR if fault else DiagnosticStatus.OK
        text = fault or ("localising" if self._map_session.localizing else "mapping")
        self._diagnostics.publish(convert.diagnostics(now_ns, "backend", level, text, figures))
        head = convert.header(self._stamp_ns, self.config.ros.map_frame)
        self._snapshots.snapshot_index()
        if self._last_pose:
            self._last_pose.write(backend.map)
        self._view.show(backend, head, self._segments, self._T_camera_body)
