"""The `replay` node: plays any recording on the camera's topics."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from spec_slam.core.config import Config
from spec_slam.core.errors import ConfigError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import T_BODY_OPTICAL
from spec_slam.core.recording import Recording, read_ahead
from spec_slam.ros import convert, topics
from spec_slam.ros.node import LATCHED, SlamNode
from spec_slam.simulation.recording import demo_recording
from spec_slam.sources.assembler import COLOUR, COLOUR_INFO, DEPTH
from spec_slam.sources.recognise import open_recording

_CAMERA_FRAME = "camera_color_optical_frame"
_RESEND_S, _SETTLE_S, _LONGEST_PAUSE_S = 2.0, 0.5, 2.0


class ReplayNode(SlamNode):
    datagram_bytes = 65000

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._recording = _open(self.config)
        self._colour, self._depth = (self.create_publisher(Image, topics.CAMERA[role], 5) for role in (COLOUR, DEPTH))
        self._info = self.create_publisher(CameraInfo, topics.CAMERA[COLOUR_INFO], 5)
        self._time = self.create_publisher(Clock, "/clock", 5)
        self._static = self.create_publisher(TFMessage, topics.TF_STATIC, LATCHED)
        base, wheel_topic = self.config.ros.base_frame, self.config.input.wheel_topic
        T_base_camera = self._recording.mounting(base)
        self._static.publish(
            convert.transforms(0, (base, _CAMERA_FRAME, T_BODY_OPTICAL if T_base_camera is None else T_base_camera))
        )
        self._wheels = self.create_publisher(Odometry, wheel_topic, 10) if wheel_topic else None
        self._awaited_ns, self._done = 0, Event()
        if self.config.replay.wait:
            self.create_subscription(Header, topics.DONE, self._on_done, 10)
        self._player = ThreadPoolExecutor(1).submit(self._play)
        self._player.add_done_callback(lambda _: self.stopping.set())

    def finish(self) -> None:
        self._player.result()

    def _play(self) -> None:
        self.get_logger().info(f"{self._recording.name} starts once something listens to {self._colour.topic_name}")
        self._wait_for(self._colour.get_subscription_count)
        self._wait_for(lambda: self.count_subscribers(topics.KEYFRAMES) >= self.count_publishers(topics.KEYFRAMES))
        self.stopping.wait(_SETTLE_S)  # a match is seen on our side before it is on theirs
        due_s, last_ns, count = 0.0, 0, 0
        for frame in read_ahead(self._recording.frames()):
            pause_s = min(max((frame.stamp_ns - last_ns) * 1e-9, 0), _LONGEST_PAUSE_S) / self.config.replay.rate
            due_s, last_ns = max(due_s + pause_s, time.monotonic()), frame.stamp_ns
            if self.stopping.wait(due_s - time.monotonic()):
                return
            self._deliver(frame)
            count += 1
        self.get_logger().info(f"played {count} frames")
        self.stopping.wait(2 * _SETTLE_S)  # lets the last frames reach the back end

    def _deliver(self, frame: Frame) -> None:
        self._awaited_ns = frame.stamp_ns
        self._done.clear()
        self._publish(frame)
        while self.config.replay.wait and not self._done.wait(_RESEND_S) and not self.stopping.is_set():
            self._publish(frame)

    def _publish(self, frame: Frame) -> None:
        head = convert.header(frame.stamp_ns, _CAMERA_FRAME)
        self._time.publish(Clock(clock=head.stamp))
        if self._wheels and frame.T_wheels_camera is not None:
            odometry = Odometry(header=head, child_frame_id=_CAMERA_FRAME)
            odometry.pose.pose = convert.pose(frame.T_wheels_camera)
            self._wheels.publish(odometry)
        self._info.publish(convert.camera_info(frame.camera, head))
        # Empty depth tells the tracker at once that none will come. Floats keep a data set's finer steps.
        depth_m = np.zeros(frame.image.shape[:2], np.float32) if frame.depth_m is None else frame.depth_m
        depth_head = convert.header(frame.depth_stamp_ns or frame.stamp_ns, _CAMERA_FRAME)
        self._depth.publish(convert.image(depth_m, depth_head))
        self._colour.publish(convert.image(frame.image, head))

    def _on_done(self, header: Header) -> None:
        if header.stamp == convert.header(self._awaited_ns, "").stamp:
            self._done.set()

    def _wait_for(self, condition: Callable[[], object]) -> None:
        while not condition() and not self.stopping.wait(0.05):
            pass


def _open(config: Config) -> Recording:
    if not config.replay.path:
        raise ConfigError("replay.path is empty; expected a recording, or demo")
    if config.replay.path == "demo":
        return demo_recording()
    return open_recording(config.replay.path, config, config.replay.calibration)
