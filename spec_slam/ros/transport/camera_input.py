"""The camera's topics, as a short queue in which the newest frames win."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from threading import Condition
from typing import Any

from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from spec_slam.config import MONO, RGBD, STEREO
from spec_slam.io.bags.names import TRANSPORT, info_beside
from spec_slam.io.bags.topics import likely_wheels
from spec_slam.io.calibration import given_calibration
from spec_slam.io.sync.assembler import (
    COLOUR,
    COLOUR_INFO,
    DEPTH,
    DEPTH_INFO,
    INFOS,
    RIGHT,
    RIGHT_INFO,
    Assembler,
    Capture,
)
from spec_slam.io.sync.motion_sensors import ACCEL, GYRO, IMU, WHEELS
from spec_slam.io.sync.robot import Robot
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.topics import CAMERA, CAMERA_PREFIX
from spec_slam.ros.transport.subscription import MatchedSubscription

_PATIENCE_NS = 250_000_000
_QUEUE = 3  # rides out a keyframe
_SILENCE_S = 3.0
_OPTIONAL = (DEPTH_INFO, IMU, GYRO, ACCEL)
# Best first: the sensor, and which of the camera's topics plays each role. The last of those tells that it is there.
_RIGS = (
    (RGBD, {COLOUR_INFO: "colour_info", COLOUR: "colour", DEPTH: "depth"}),
    (RGBD, {COLOUR_INFO: "colour_info", COLOUR: "colour", DEPTH: "raw_depth"}),
    (STEREO, {COLOUR_INFO: "left_info", RIGHT_INFO: "right_info", COLOUR: "left", RIGHT: "right"}),
    (MONO, {COLOUR_INFO: "colour_info", COLOUR: "colour"}),
)


class CameraInput:
    def __init__(
        self, node: SlamNode, robot: Robot, on_capture: Callable[[Assembler, Capture], None], prefix: str = ""
    ) -> None:
        """With a `prefix` for its topics, it is a further camera, which has no IMU."""
        self._on_capture, self._has_imu = on_capture, node.config.input.imu and not prefix
        self._node, self._robot, self.dropped = node, robot, 0
        self._calibration = None if prefix else given_calibration(node.config.input)
        # A single camera is never assumed: depth that is merely late would give poses in an unknown unit.
        wanted = [node.config.input.sensor] if node.config.input.sensor else [RGBD, STEREO]
        self._rigs = [
            {role: CAMERA[name].replace(CAMERA_PREFIX, prefix or CAMERA_PREFIX) for role, name in roles.items()}
            for sensor, roles in _RIGS
            if sensor in wanted
        ]
        self._queue: deque[tuple[Capture, float]] = deque(maxlen=_QUEUE)
        self._arrival, self._has_begun = Condition(), False
        self._subscriptions: dict[str, MatchedSubscription] = {}
        self._heard_s: dict[str, float] = {}
        self._wheel_topic = node.config.input.wheel_topic
        self._subscribe(self._rigs[0])

    def take(self, timeout_s: float) -> tuple[Capture, float] | None:
        """The next capture, and the monotonic time at which it was complete."""
        with self._arrival:
            ready = self._arrival.wait_for(lambda: self._queue and not self.assembler.missing_infos(), timeout_s)
            return self._queue.popleft() if ready else None

    @property
    def lost(self) -> int:
        """Images that were published, and never arrived."""
        return sum(each.lost for role, each in list(self._subscriptions.items()) if role in (COLOUR, DEPTH, RIGHT))

    def follow_publishers(self) -> None:
        self._look_for_rig()
        self._look_for_wheels()
        for subscription in self._subscriptions.values():
            subscription.match()

    def _look_for_wheels(self) -> None:
        if self._node.config.input.wheels and WHEELS not in self._subscriptions:
            space = self._node.get_namespace().rstrip("/") + "/"
            found = likely_wheels([name for name in self._published(("Odometry",)) if name.startswith(space)])
            if len(found) == 1:
                self._node.get_logger().info(f"taking wheel odometry from {found[0]}")
                self._wheel_topic = found[0]
                self._listen(WHEELS, found[0])

    def _published(self, kinds: tuple[str, ...]) -> list[str]:
        """The topics of those types that other nodes publish."""
        names = [name for name, types in self._node.get_topic_names_and_types() if types[0].endswith(kinds)]
        return [name for name in names if "/spec_slam/" not in name and self._node.others_publishing(name)]

    def _look_for_rig(self) -> None:
        """Until its second stream has come, takes the best rig that somebody publishes."""
        present = (
            rig for rig in self._rigs if self._node.count_publishers(self._node.resolve_topic_name([*rig.values()][-1]))
        )
        if not self._has_begun and (rig := next(present, self._rig)) is not self._rig:
            self._subscribe(rig)

    def complaint(self) -> str:
        """Names the silent topics, and those that may have been meant. Empty if all is well."""
        names, missing = self.assembler.topics, self.assembler.missing_infos()
        needed = [role for role in names if role in missing or role not in (*INFOS, *_OPTIONAL)]
        needed = [role for role in needed if role != WHEELS or self._node.config.input.wheel_topic]
        silent = [role for role in needed if time.monotonic() - self._heard_s[role] > _SILENCE_S]
        if not silent:
            return ""
        kinds = tuple(_type(role, "").__name__ for role in silent)
        others = [name for name in self._published(kinds) if name not in names.values()]
        hint = f"remap to one of {', '.join(sorted(others))}" if others else "is the camera's driver running?"
        if DEPTH in silent and COLOUR not in silent:
            hint += " For a single camera, set sensor:=mono"
        return f"no messages on {', '.join(names[role] for role in silent)}; {hint}"

    def _subscribe(self, rig: dict[str, str]) -> None:
        node, settings, self._rig = self._node, self._node.config.input, rig
        names = rig | {role: CAMERA[role] for role in (IMU, GYRO, ACCEL) if self._has_imu}
        names |= {WHEELS: self._wheel_topic} if self._wheel_topic and settings.wheels else {}
        names = {role: node.resolve_topic_name(name) for role, name in names.items()}
        names |= {DEPTH_INFO: info_beside(names[DEPTH])} if DEPTH in names else {}
        for subscription in self._subscriptions.values():
            subscription.close()
        with self._arrival:
            self._queue.clear()
            self.assembler = Assembler(names, _PATIENCE_NS, self._robot, self._calibration)
        self._heard_s = dict.fromkeys(names, time.monotonic())
        self._subscriptions = {}
        for role, name in names.items():
            self._listen(role, name)

    def _listen(self, role: str, name: str) -> None:
        depth, receive = 5 if role in self._rig else 400, partial(self._receive, role)
        self._subscriptions[role] = MatchedSubscription(self._node, _type(role, name), name, receive, depth)

    def _receive(self, role: str, message: Any) -> None:
        self._heard_s[role] = time.monotonic()
        self._has_begun |= role in (DEPTH, RIGHT)
        self.assembler.add(role, message)
        if role in INFOS and role in self._subscriptions:  # once is enough, and each message costs time
            self._subscriptions.pop(role).close()
        if role in self._rig:
            with self._arrival:
                for capture in self.assembler.captures():
                    self.dropped += len(self._queue) == _QUEUE
                    self._queue.append((capture, time.monotonic()))
                    if not self.assembler.missing_infos():
                        self._on_capture(self.assembler, capture)
                self._arrival.notify()


def _type(role: str, topic: str) -> type:
    if role in (COLOUR, DEPTH, RIGHT):
        return CompressedImage if TRANSPORT.search(topic) else Image
    return CameraInfo if role in INFOS else Odometry if role == WHEELS else Imu
