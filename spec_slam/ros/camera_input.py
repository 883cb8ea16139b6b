"""The camera's topics, as a short queue in which the newest frames win."""

import time
from collections import deque
from functools import partial
from threading import Condition
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from spec_slam.ros import topics
from spec_slam.ros.node import SlamNode
from spec_slam.sources.assembler import COLOUR_INFO, WHEELS, Assembler, Capture
from spec_slam.sources.static_transforms import StaticTransforms

# Best effort hears reliable publishers too; the reverse is not so.
_SENSOR_QOS = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
_PATIENCE_NS = 250_000_000
_QUEUE = 3  # rides out a keyframe
_SILENCE_S = 3.0


class CameraInput:
    def __init__(self, node: SlamNode, transforms: StaticTransforms) -> None:
        self._node, self.dropped = node, 0
        names = topics.CAMERA | ({WHEELS: node.config.input.wheel_topic} if node.config.input.wheel_topic else {})
        self._names = {role: node.resolve_topic_name(name) for role, name in names.items()}
        self.assembler = Assembler(self._names, _PATIENCE_NS, transforms)
        self._queue: deque[tuple[Capture, float]] = deque(maxlen=_QUEUE)
        self._arrival = Condition()
        self._heard_s = dict.fromkeys(self._names, time.monotonic())
        self._subscriptions = {
            role: node.create_subscription(_type(role), name, partial(self._receive, role), _SENSOR_QOS)
            for role, name in names.items()
        }

    def take(self, timeout_s: float) -> tuple[Capture, float] | None:
        """The next capture, and the monotonic time at which it was complete."""
        with self._arrival:
            ready = self._arrival.wait_for(lambda: self._queue and self.assembler.is_calibrated, timeout_s)
            return self._queue.popleft() if ready else None

    def complaint(self) -> str:
        """Names the silent topics, and those that may have been meant. Empty if all is well."""
        silent = [role for role, heard_s in self._heard_s.items() if time.monotonic() - heard_s > _SILENCE_S]
        if not silent:
            return ""
        kinds = {_type(role).__name__ for role in silent}
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if types[0].rpartition("/")[2] in kinds and name not in self._names.values() and "/spec_slam/" not in name
        ]
        hint = f"remap to one of {', '.join(sorted(others))}" if others else "is the camera's driver running?"
        return f"no messages on {', '.join(self._names[role] for role in silent)}; {hint}"

    def _receive(self, role: str, message: Any) -> None:
        self._heard_s[role] = time.monotonic()
        self.assembler.add(role, message)
        if role == COLOUR_INFO:  # once is enough, and each message costs time
            del self._heard_s[role]
            self._node.destroy_subscription(self._subscriptions.pop(role))
        with self._arrival:
            for capture in self.assembler.captures():
                self.dropped += len(self._queue) == _QUEUE
                self._queue.append((capture, time.monotonic()))
            self._arrival.notify()


def _type(role: str) -> type:
    return {COLOUR_INFO: CameraInfo, WHEELS: Odometry}.get(role, Image)
