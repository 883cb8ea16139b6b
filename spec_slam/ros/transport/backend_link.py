"""The tracker's end of its link to the back end."""

import time
from collections import deque

from std_msgs.msg import UInt8MultiArray

from spec_slam.frontend.rig import MOST_CAMERAS, Rig
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.envelope import packed, subscribe
from spec_slam.ros.transport.internal import BackendStatus
from spec_slam.ros.transport.outbox import Outbox
from spec_slam.types.messages import Keyframe, MapUpdate
from spec_slam.types.segments import no_segments


class BackendLink:
    def __init__(self, node: SlamNode) -> None:
        self.outbox, self.reflectors = Outbox(), no_segments()
        self._updates: deque[MapUpdate] = deque(maxlen=MOST_CAMERAS)
        self._ended_segment: int | None = None
        self._keyframes = node.create_publisher(UInt8MultiArray, topics.KEYFRAMES, 1)
        subscribe(node, MapUpdate, topics.UPDATES, self._updates.append, MOST_CAMERAS)
        subscribe(node, BackendStatus, topics.STATUS, self._on_status, 1)

    def send(self, keyframe: Keyframe) -> None:
        self.outbox.add(keyframe.id, keyframe.to_bytes())
        self._pump()

    def deliver_to(self, rig: Rig) -> None:
        """The newest update for each camera."""
        updates = [self._updates.popleft() for _ in range(len(self._updates))]
        for update in {each.segment: each for each in updates}.values():
            rig.apply(update)
            self.reflectors = update.reflectors
        if self._ended_segment == rig.main.segment >= 0:
            rig.forget_place()

    def _on_status(self, status: BackendStatus) -> None:
        self._ended_segment = status.ended_segment
        self.outbox.acknowledge(status.last_keyframe_id, time.monotonic())
        self._pump()

    def _pump(self) -> None:
        if (data := self.outbox.due(time.monotonic())) is not None:
            self._keyframes.publish(packed(data))
