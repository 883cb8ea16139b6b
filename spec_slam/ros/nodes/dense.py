"""The `dense` node: snapshots in; the occupancy grid and the mesh out."""

import time

from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import UInt8MultiArray
from visualization_msgs.msg import MarkerArray

from spec_slam.mappers.reconstruction import check_mappers
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
from spec_slam.ros.nodes.mapper import MapperNode
from spec_slam.ros.transport.envelope import packed
from spec_slam.types.mesh import Mesh
from spec_slam.types.segments import Reflectors

_STEP_S = 0.5
_MOST_FACES = 80_000
_MESH_DUTY, _SEARCH_DUTY = 0.1, 0.25


class DenseNode(MapperNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not self.config.dense.enabled:
            self.stopping.set()
            return
        from spec_slam.mappers.dense.mapper import DenseMapper

        check_mappers(self.config.updated({"objects.enabled": False}))
        self.begin()
        self._mapper = DenseMapper(self.config.dense, self.cache)
        self._grid = self.create_publisher(OccupancyGrid, topics.MAP, LATCHED)
        self._markers = {
            topic: self.create_publisher(MarkerArray, topic, LATCHED) for topic in (topics.MESH, topics.FINISHES)
        }
        self._patches = self.create_publisher(UInt8MultiArray, topics.PATCHES, LATCHED)
        self._reflectors = self.create_publisher(UInt8MultiArray, topics.FOUND_REFLECTORS, LATCHED)
        self._searched, self._next_search_s = list[int](), 0.0
        self._unshown: dict[str, Mesh] = {}
        self._grid_is_due, self._mesh_is_due, self._next_mesh_s = False, False, 0.0
        self.work_on(self.map_all)

    def step(self) -> dict[str, object]:
        self._renew_reflectors()
        if self._mapper.update(_STEP_S):
            self._grid_is_due = self._mesh_is_due = True
        # Half a rebuilt map would take walls away from the planner, so the last whole one stands meanwhile.
        if self._mapper.is_whole and (self._searched or not self.config.dense.reflectors or not self.cache.poses):
            self._publish_grid()
            self._renew_mesh()
            self._publish_markers()
        return {"snapshots_waiting": self._mapper.backlog}

    def _renew_reflectors(self) -> None:
        """Only with all the snapshots, since the result replaces what the map knows. The slower, the less often."""
        began_s, keys = time.monotonic(), list(self.cache.poses)
        if (
            self.config.dense.reflectors
            and keys != self._searched
            and began_s > self._next_search_s
            and not self.cache.missing()
        ):
            self._mapper.find_reflectors()
            self._reflectors.publish(packed(Reflectors(self._mapper.reflectors)))
            self._searched, self._grid_is_due = keys, True
            self._next_search_s = began_s + (time.monotonic() - began_s) / _SEARCH_DUTY

    def _publish_grid(self) -> None:
        if self._grid_is_due:
            self._grid.publish(convert.occupancy_grid(self._mapper.grid(self._mapper.storey), self.header()))
            self._grid_is_due = False

    def _renew_mesh(self) -> None:
        """The longer that takes, the less often it is done."""
        began_s, finishes = time.monotonic(), self.config.dense.finishes
        is_wanted = finishes or self._markers[topics.MESH].get_subscription_count()
        if self.config.dense.mesh and self._mesh_is_due and is_wanted and began_s > self._next_mesh_s:
            self._unshown[topics.MESH] = mesh = self._mapper.mesh()
            if finishes:
                self._find_finishes(mesh)
            self._mesh_is_due = False
            self._next_mesh_s = began_s + (time.monotonic() - began_s) / _MESH_DUTY

    def _find_finishes(self, mesh: Mesh) -> None:
        from spec_slam.mappers.materials.segmentation import segment

        found = segment(mesh, self.cache, self._mapper.voxel_m)
        self.cache.shiny = found.patches[found.shiny()]
        self._unshown[topics.FINISHES] = found.applied_to(mesh).by_finish()
        self._patches.publish(packed(found.for_the_map(self.cache)))

    def _publish_markers(self) -> None:
        for topic, publisher in self._markers.items():
            if topic in self._unshown and publisher.get_subscription_count():
                marker = convert.triangles("mesh", self._unshown.pop(topic).coarsened(_MOST_FACES), self.header())
                publisher.publish(MarkerArray(markers=[marker]))
