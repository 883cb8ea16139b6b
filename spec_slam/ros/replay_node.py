"""The `replay` node: plays any recording on the camera's topics."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from spec_slam.core.config import MONO, STEREO, Config
from spec_slam.core.errors import ConfigError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import T_BODY_OPTICAL
from spec_slam.core.recording import Recording, read_ahead
from spec_slam.ros import convert, topics
from spec_slam.ros.camera_output import CameraOutput
from spec_slam.ros.node import SlamNode
from spec_slam.simulation.recording import demo_recording
from spec_slam.sources.recognise import open_recording

_RESEND_S, _SETTLE_S, _LONGEST_PAUSE_S = 2.0, 0.5, 2.0
_CATCH_UP_S = 0.03


class ReplayNode(SlamNode):
    datagram_bytes = 65000

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._recording = _open(self.config)
        self._camera = CameraOutput(self, self._recording.sensor, self._recording.has_imu)
        self._time = self.create_publisher(Clock, "/clock", 5)
        base = self.config.ros.base_frame
        T_base_camera = self._recording.mounting(base)
        self._camera.mount(base, self._camera.frame_id, T_BODY_OPTICAL if T_base_camera is None else T_base_camera)
        self._awaited_ns, self._done = 0, Event()
        if self.config.replay.wait:
            self.create_subscription(Header, topics.DONE, self._on_done, 10)
        self._player = ThreadPoolExecutor(1).submit(self._play)
        self._player.add_done_callback(lambda _: self.stopping.set())

    def finish(self) -> None:
        self._player.result()

    def _play(self) -> None:
        self.get_logger().info(f"{self._recording.name} starts once something listens to {self._camera.topic}")
        self._wait_for(lambda: self._camera.is_heard)
        self._wait_for(lambda: self.count_subscribers(topics.KEYFRAMES) >= self.count_publishers(topics.KEYFRAMES))
        self.stopping.wait(_SETTLE_S)  # a match is seen on our side before it is on theirs
        due_s, last_ns, count = 0.0, 0, 0
        for frame in read_ahead(self._recording.frames()):
            pause_s = min(max((frame.stamp_ns - last_ns) * 1e-9, 0), _LONGEST_PAUSE_S) / self.config.replay.rate
            due_s, last_ns = max(due_s + pause_s, time.monotonic() - _CATCH_UP_S), frame.stamp_ns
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
        # The tracker holds back a frame without its right image until later ones come.
        waits = self.config.replay.wait and (frame.right is not None or self._recording.sensor != STEREO)
        while waits and not self._done.wait(_RESEND_S) and not self.stopping.is_set():
            self._publish(frame)

    def _publish(self, frame: Frame) -> None:
        self._time.publish(Clock(clock=convert.header(frame.stamp_ns, "").stamp))
        self._camera.publish(frame)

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
    recording = open_recording(config.replay.path, config)
    if recording.sensor == MONO != config.input.sensor:
        raise ConfigError(f"{recording.name} has a single camera; say so with sensor:=mono")
    return recording
