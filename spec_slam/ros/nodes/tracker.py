"""The `tracker` node: images in; odometry, the pose and keyframes out."""

import os
import secrets
import time
from collections import Counter, deque

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock
from std_msgs.msg import Header

from spec_slam.errors import InputError
from spec_slam.frontend.result import State, TrackResult
from spec_slam.frontend.rig import Rig
from spec_slam.geometry.poses import T_BODY_OPTICAL
from spec_slam.io.images import read_mask
from spec_slam.io.sync.assembler import Capture
from spec_slam.ros import convert, topics
from spec_slam.ros.arguments import OWN_CAMERA
from spec_slam.ros.display.state import NO_INPUT, StateOutput
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.backend_link import BackendLink
from spec_slam.ros.transport.camera_input import CameraInput
from spec_slam.ros.transport.frames import Frames
from spec_slam.ros.transport.obstacle_output import ObstacleOutput
from spec_slam.ros.transport.tracker_output import TrackerOutput
from spec_slam.session.warm_up import warm_up_tracker

_DISCOVERY_S = 0.25


class TrackerNode(SlamNode):
    dds_profile = "fastdds.xml" if os.environ.get(OWN_CAMERA) else "fastdds_udp.xml"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        # Random ids stay unique across restarts and saved maps, whatever the robot's clock says.
        self._rig = Rig(
            self.config,
            first_id=(1 + secrets.randbits(28)) << 34,
            founds_map=False,
            mask=read_mask(self.config.input.mask),
        )
        self._tracker = self._rig.main
        self._frames, self._shown = Frames(self), StateOutput(self)
        self._output = TrackerOutput(self, self._frames, self._tracker)
        self._obstacles = ObstacleOutput(self, self._frames.robot)
        self._done = self.create_publisher(Header, topics.DONE, 10)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        self._link = BackendLink(self)
        self._state, self._inliers = State.INITIALISING, 0
        self._is_metric, self._tracked_s = False, 0.0
        self._counts: Counter[State] = Counter()
        self._latencies_s: deque[float] = deque(maxlen=300)
        warm_up_tracker(self.config)
        self._input = CameraInput(self, self._frames.robot, self._obstacles.offer)
        prefixes = self.config.input.more_cameras.replace(",", " ").split()
        self._others = [CameraInput(self, self._frames.robot, lambda *_: None, each.rstrip("/")) for each in prefixes]
        self.create_timer(1.0, self._report, clock=Clock())  # the wall's, since simulated time may stand still
        self.create_timer(_DISCOVERY_S, self._follow_graph, clock=Clock())
        self.work_on(self._track_all)
        self.get_logger().info("ready")

    def finish(self, error: BaseException | None) -> None:
        super().finish(error)
        self._obstacles.worker.shutdown()
        self.get_logger().info(", ".join(f"{name} {value}" for name, value in self._figures().items()))

    def _track_all(self) -> None:
        while not self.stopping.is_set():
            if taken := self._input.take(0.1):
                capture, arrived_s = taken
                try:
                    self._track(capture, arrived_s)
                except InputError as error:
                    self.report_fault(str(error))
                if self._done.get_subscription_count():
                    self._done.publish(capture.image.header)
            for number, camera in enumerate(self._others, 1):
                self._track_other(number, camera)

    def _track_other(self, number: int, camera: CameraInput) -> None:
        while taken := camera.take(0):
            try:
                self._link.deliver_to(self._rig)
                if keyframe := self._rig.track(camera.assembler.frame(taken[0], number)).keyframe:
                    self._link.send(keyframe)
            except InputError as error:
                self.report_fault(str(error))

    def _track(self, capture: Capture, arrived_s: float) -> None:
        camera_frame = capture.image.header.frame_id
        if not self._counts:
            self._start_odometry(camera_frame)
        frame = self._input.assembler.frame(capture)
        self._link.deliver_to(self._rig)

        def announce(early: TrackResult) -> None:
            self._output.publish_pose(early, camera_frame)
            self._latencies_s.append(time.monotonic() - arrived_s)

        result = self._rig.track(frame, announce)
        self._counts[result.state] += 1
        self._tracked_s = time.monotonic()
        if result.state is not State.DROPPED:
            self._state, self._inliers, self._is_metric = result.state, len(result.pixels), result.is_metric
            if result.keyframe is not None:
                self._link.send(result.keyframe)
            self._obstacles.place(self._link.reflectors, result.T_map_camera, frame)
            self._shown.show(result.state)
            self._output.report(result)
            self._output.publish_pictures(result, frame, camera_frame)
        self._output.note(frame, result, self._latencies_s[-1] if self._latencies_s else 0.0)

    def _start_odometry(self, camera_frame: str) -> None:
        """Without a robot, odom starts at the camera's housing."""
        self._frames.wait_for_mounting(camera_frame)
        if (body := self._frames.body(camera_frame)) != camera_frame.lstrip("/"):
            T_body_camera = self._frames.robot.camera_in(body, camera_frame, None)
            self._tracker.start_at(T_BODY_OPTICAL if T_body_camera is None else T_body_camera)

    def _follow_graph(self) -> None:
        for camera in (self._input, *self._others):
            camera.follow_publishers()
        self._output.give_way()

    def _figures(self) -> dict[str, object]:
        latencies_ms = sorted(round(1e3 * each, 1) for each in list(self._latencies_s)) or [0.0]
        return {
            "frames": sum(self._counts[state] for state in State),
            "tracked": self._counts[State.TRACKING],
            "lost_in_transport": self._input.lost,
            "dropped_late": self._input.dropped,
            "dropped_stamps": self._counts[State.DROPPED],
            "metric_scale": self._is_metric,
            "inliers": self._inliers,
            "keyframes_waiting": len(self._link.outbox.backlog()),
            "latency_median_ms": latencies_ms[len(latencies_ms) // 2],
            "latency_p99_ms": latencies_ms[len(latencies_ms) * 99 // 100],
        }

    def _report(self) -> None:
        if complaint := self._input.complaint():
            if time.monotonic() - self._tracked_s > 1:
                self._shown.show(NO_INPUT)
            self.get_logger().warning(complaint, throttle_duration_sec=20)
        for silence in filter(None, (camera.complaint() for camera in self._others)):
            self.get_logger().warning(silence, throttle_duration_sec=20)
        level = DiagnosticStatus.OK if self._state is State.TRACKING else DiagnosticStatus.WARN
        text = self._state.value
        if self._state is State.TRACKING and not self._is_metric:
            level, text = DiagnosticStatus.WARN, f"{text}, at an unknown scale"
        if self.fault or complaint:
            level, text = DiagnosticStatus.ERROR, self.fault or complaint
        elif not self._link.outbox.is_connected(time.monotonic()):
            level, text = DiagnosticStatus.WARN, f"{text}; the back end does not answer"
        self._diagnostics.publish(
            convert.diagnostics(self.get_clock().now().nanoseconds, "tracker", level, text, self._figures())
        )
