"""The back end's side of its link to the mappers.

The back end says which snapshots the map has, and a mapper asks for those that it lacks. So a mapper may start late,
fall behind or die, and a loaded map needs nothing special.
"""

from std_msgs.msg import UInt8MultiArray

from spec_slam.backend.map.snapshots import snapshot_index
from spec_slam.backend.map_session import MapSession
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import LATCHED, SlamNode
from spec_slam.ros.transport.envelope import packed, subscribe
from spec_slam.ros.transport.internal import Wanted


class SnapshotServer:
    def __init__(self, node: SlamNode, map_session: MapSession) -> None:
        self._map_session, self._places = map_session, b"none yet"
        self._indices = node.create_publisher(UInt8MultiArray, topics.SNAPSHOT_INDEX, LATCHED)
        self._snapshots = node.create_publisher(UInt8MultiArray, topics.SNAPSHOTS, 2 * Wanted.MOST)
        subscribe(node, Wanted, topics.WANTED, self._on_wanted, 2)

    def snapshot_index(self) -> None:
        if self._indices.get_subscription_count():
            latest = snapshot_index(self._map_session.backend.map)
            if latest.places.tobytes() != self._places:
                self._places = latest.places.tobytes()
                self._indices.publish(packed(latest))

    def _on_wanted(self, wanted: Wanted) -> None:
        for key in wanted.snapshot_ids.tolist():
            if data := self._map_session.backend.map.pictures.get(key):
                self._snapshots.publish(packed(data))
