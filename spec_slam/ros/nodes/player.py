"""Plays a recording on the camera's topics, in time."""

import time
from collections.abc import Callable, Iterator
from threading import Event
from typing import Any

from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from spec_slam.config import STEREO
from spec_slam.errors import InputError
from spec_slam.geometry.poses import T_BODY_OPTICAL
from spec_slam.io.recording import Recording, read_ahead
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.camera_output import CameraOutput
from spec_slam.types.frame import Frame

_RESEND_S, _SETTLE_S, _LONGEST_PAUSE_S, _CATCH_UP_S = 2.0, 0.5, 2.0, 0.03


class Player:
    def __init__(self, node: SlamNode, recording: Recording, root_frame: str) -> None:
        self._node, self._recording, self._config = node, recording, node.config.replay
        self._camera = CameraOutput(
            node, recording.sensor, recording.has_imu, is_live=False, has_wheels=recording.has_wheels
        )
        self._root_frame, self._mounting = root_frame, recording.mounting()
        self._joint = node.create_publisher(TFMessage, topics.TF, 100)
        self._clock = node.create_publisher(Clock, "/clock", 5)
        self._awaited, self._done, self._paused = Header(), Event(), self._config.paused
        if self._config.wait:
            node.create_subscription(Header, topics.DONE, self._on_done, 10)
        node.create_service(SetBool, "spec_slam/pause", self._on_pause)

    def play(self) -> None:
        node, count = self._node, 0
        node.get_logger().info(f"{self._recording.name} starts once something listens to {self._camera.topic}")
        self._wait_for(lambda: self._camera.is_heard)
        # A back end that is still compiling would miss the first frames' poses.
        backend = "backend", node.get_namespace()
        self._wait_for(
            lambda: backend not in node.get_node_names_and_namespaces() or node.count_subscribers(topics.FRAMES)
        )
        node.stopping.wait(_SETTLE_S)  # a match is seen on our side before it is on theirs
        due_s, last_ns, is_on_joint = 0.0, 0, False
        for frame in read_ahead(self._frames()):
            if not count:
                is_on_joint = self._mount(frame)
            self._wait_for(lambda: not self._paused)
            pause_s = min(max((frame.stamp_ns - last_ns) * 1e-9, 0), _LONGEST_PAUSE_S) / self._config.rate
            due_s, last_ns = max(due_s + pause_s, time.monotonic() - _CATCH_UP_S), frame.stamp_ns
            if node.stopping.wait(due_s - time.monotonic()):
                return
            if is_on_joint and frame.T_base_camera is not None:
                link = self._root_frame, self._camera.frame_id, frame.T_base_camera
                self._joint.publish(convert.transforms(frame.stamp_ns, link))
            self._deliver(frame)
            count += 1
        node.get_logger().info(f"played {count} frames")
        node.stopping.wait(2 * _SETTLE_S)  # lets the last frames reach the back end

    def _mount(self, first: Frame) -> bool:
        """True if the camera is on a joint, and so cannot be mounted once and for all."""
        if self._mounting is None and first.T_base_camera is not None:
            return True
        T_root_camera = T_BODY_OPTICAL if self._mounting is None else self._mounting
        self._camera.mount(self._root_frame, self._camera.frame_id, T_root_camera)
        return False

    def _frames(self) -> Iterator[Frame]:
        while True:
            first_ns, played = None, False
            for frame in self._recording.main_frames():
                first_ns = frame.stamp_ns if first_ns is None else first_ns
                played = played or frame.stamp_ns - first_ns >= 1e9 * self._config.start_s
                if played:
                    yield frame
                elif self._node.stopping.is_set():
                    return
            if not played:
                raise InputError(f"{self._recording.name} has no frame {self._config.start_s:g} s after its start")
            if not self._config.loop:
                return

    def _deliver(self, frame: Frame) -> None:
        self._awaited = convert.header(frame.stamp_ns, "")
        self._done.clear()
        # The tracker holds back a frame without its right image until later ones come.
        waits = self._config.wait and (frame.right is not None or self._recording.sensor != STEREO)
        while True:
            self._clock.publish(Clock(clock=self._awaited.stamp))
            self._camera.publish(frame)
            if not waits or self._done.wait(_RESEND_S) or self._node.stopping.is_set():
                return

    def _on_done(self, header: Header) -> None:
        if header.stamp == self._awaited.stamp:
            self._done.set()

    def _on_pause(self, request: Any, response: Any) -> Any:
        self._paused, response.success = request.data, True
        return response

    def _wait_for(self, condition: Callable[[], object]) -> None:
        while not condition() and not self._node.stopping.wait(0.05):
            pass
