"""What the mappers' nodes share: a snapshot cache that follows the back end, and a low priority."""

import os
import time
from collections import deque
from concurrent.futures import wait

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from std_msgs.msg import Header, UInt8MultiArray

from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED, SlamNode
from spec_slam.ros.transport.envelope import packed, subscribe, subscribe_to_bytes
from spec_slam.ros.transport.internal import Wanted
from spec_slam.types.snapshot import SnapshotIndex
from spec_slam.types.snapshot_cache import SnapshotCache

_ASK_AGAIN_S = 2.0
_NICENESS, _PATIENCE_S = 10, 1.5


class MapperNode(SlamNode):
    """A subclass calls `begin` if its mapper is enabled, and stops otherwise."""

    def begin(self) -> None:
        self.cache, self._stamp_ns = SnapshotCache(), 0
        self._indices, self._arrivals = deque[SnapshotIndex](maxlen=1), deque[bytes]()
        self._asked, self._asked_s = set[int](), 0.0
        self._wanted = self.create_publisher(UInt8MultiArray, topics.WANTED, 2)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        subscribe(self, SnapshotIndex, topics.SNAPSHOT_INDEX, self._indices.append, LATCHED)
        subscribe_to_bytes(self, topics.SNAPSHOTS, self._arrivals.append, 4 * Wanted.MOST)

    def step(self) -> dict[str, object]:
        """A short stretch of work. Gives the figures for the diagnostics."""
        raise NotImplementedError

    def finish(self, error: BaseException | None) -> None:
        """A mapper holds nothing that the map lacks, so a long step is not waited for."""
        if self._work and not wait([self._work], _PATIENCE_S).done:
            os._exit(0)
        super().finish(error)

    def header(self) -> Header:
        return convert.header(self._stamp_ns, self.config.ros.map_frame)

    def map_all(self) -> None:
        os.nice(_NICENESS)  # of this thread alone
        self.get_logger().info("ready")
        reported_s = 0.0
        while not self.stopping.wait(0.02 if self._asked else 0.1):
            self._take_news()
            if self._asked and time.monotonic() - self._asked_s < 0.1:
                continue  # fetching comes first, since each step costs more the larger the map is
            figures, now_ns = self.step(), self.get_clock().now().nanoseconds
            if time.monotonic() - reported_s > 1:
                reported_s, figures = time.monotonic(), figures | {"snapshots": len(self.cache.poses)}
                self._diagnostics.publish(
                    convert.diagnostics(now_ns, self.get_name(), DiagnosticStatus.OK, "mapping", figures)
                )

    def _take_news(self) -> None:
        if self._indices:
            self._stamp_ns = (snapshot_index := self._indices.pop()).stamp_ns
            self.cache.arrange(snapshot_index)
        self.cache.add(self._arrivals.popleft() for _ in range(len(self._arrivals)))
        missing = self.cache.missing()
        self._asked.intersection_update(missing)
        if missing and (not self._asked or time.monotonic() - self._asked_s > _ASK_AGAIN_S):
            self._asked, self._asked_s = set(missing[: Wanted.MOST]), time.monotonic()
            self._wanted.publish(packed(Wanted(np.array(missing[: Wanted.MOST], np.int64))))
