"""The `dense` node: snapshots in; the occupancy grid and the mesh out."""

import time

from nav_msgs.msg import OccupancyGrid
from visualization_msgs.msg import MarkerArray

from spec_slam.ros import convert, topics
from spec_slam.ros.mapper_node import MapperNode
from spec_slam.ros.node import LATCHED

_STEP_S = 0.5
_MOST_FACES = 80_000
_MESH_DUTY = 0.2


class DenseNode(MapperNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not self.config.dense.enabled:
            self.stopping.set()
            return
        from spec_slam.dense.mapper import DenseMapper

        self.begin()
        self._mapper = DenseMapper(self.config.dense, self.album)
        self._grid = self.create_publisher(OccupancyGrid, topics.MAP, LATCHED)
        self._mesh = self.create_publisher(MarkerArray, topics.MESH, LATCHED)
        self._grid_is_due, self._mesh_is_due, self._next_mesh_s = False, False, 0.0
        self.work_on(self.map_all)

    def step(self) -> dict[str, object]:
        if self._mapper.update(_STEP_S):
            self._grid_is_due = self._mesh_is_due = True
        # Half a rebuilt map would take walls away from the planner, so the last whole one stands meanwhile.
        if self._mapper.is_whole:
            if self._grid_is_due:
                self._grid.publish(convert.occupancy_grid(self._mapper.grid(), self.header()))
                self._grid_is_due = False
            if self._mesh_is_due and self._mesh.get_subscription_count() and time.monotonic() > self._next_mesh_s:
                self._publish_mesh()
        return {"snapshots_waiting": self._mapper.backlog}

    def _publish_mesh(self) -> None:
        began_s, mesh = time.monotonic(), self._mapper.mesh().coarsened(_MOST_FACES)
        self._mesh.publish(MarkerArray(markers=[convert.triangles("mesh", mesh, self.header())]))
        self._mesh_is_due, self._next_mesh_s = False, began_s + (time.monotonic() - began_s) / _MESH_DUTY
