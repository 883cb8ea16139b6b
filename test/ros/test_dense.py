import numpy as np
from nav_msgs.msg import OccupancyGrid
from visualization_msgs.msg import Marker, MarkerArray

from driver import call
from floors import DENSE
from spec_slam import Slam
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import LATCHED


def cells(message):
    return np.reshape(message.data, (message.info.height, message.info.width))


def test_a_saved_map_gives_a_late_listener_its_grid_and_mesh_until_it_is_reset(graph, walk, tmp_path):
    with Slam(DENSE, tmp_path / "site") as slam:
        for frame in walk.frames[:30]:
            slam.track(frame)
        expected = slam.finish().model.grid
    settings = {"dense.enabled": True, "map.path": tmp_path / "site/map.db", "map.localize": True}
    for name in ("backend", "dense"):
        graph.start(name, settings)
    meshes = graph.listen(MarkerArray, topics.MESH, LATCHED)
    graph.until(lambda: meshes)
    grids = graph.listen(OccupancyGrid, topics.MAP, LATCHED)
    graph.until(lambda: grids and np.array_equal(cells(grids[-1]), expected.cells))
    origin, (mesh,) = grids[-1].info.origin, meshes[-1].markers
    assert (grids[-1].header.frame_id, origin.orientation.w) == ("map", 1)
    assert [origin.position.x, origin.position.y, origin.position.z] == expected.origin_m.tolist()
    assert (mesh.type, len(mesh.points) % 3) == (Marker.TRIANGLE_LIST, 0)
    assert len(mesh.points) == len(mesh.colors) > 10_000
    assert call(graph, "reset").success
    graph.until(lambda: (cells(grids[-1]) == -1).all())
    graph.stop("dense")


def test_the_node_ends_quietly_unless_it_is_enabled(graph):
    graph.start("dense")
    assert (graph.ended("dense"), graph.log("dense")) == (0, "")
