"""The map as RViz shows it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from spec_slam.backend.backend import Backend
from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map.segments import placed_segments
from spec_slam.geometry.poses import Array
from spec_slam.ros import convert, topics
from spec_slam.ros.display.object_markers import ObjectMarkers
from spec_slam.ros.nodes.base import LATCHED
from spec_slam.types.segments import REFLECTOR_NAMES, REFLECTOR_RGB, frames_m
from spec_slam.types.table import at_most
from spec_slam.types.trajectory import Trajectory

_MOST_PATH_POSES, _MOST_EDGES = 500, 2000
_EDGE_RGBA, _LOOP_RGBA = (0.6, 0.6, 0.6, 0.5), (1.0, 0.6, 0.0, 1.0)


class MapView:
    def __init__(self, node: Node) -> None:
        kinds = {
            topics.PATH: Path,
            topics.LANDMARKS: PointCloud2,
            topics.GRAPH: MarkerArray,
            topics.OBJECTS: MarkerArray,
            topics.REFLECTORS: MarkerArray,
        }
        self._publishers = {topic: node.create_publisher(kind, topic, LATCHED) for topic, kind in kinds.items()}
        self._objects = ObjectMarkers()
        self._shown: set[str] = set()

    def changed(self) -> None:
        self._shown.clear()

    def show(self, backend: Backend, head: Any, segments: set[int], T_camera_body: Array) -> None:
        """The path is that of `segments`: this run's, without those of a loaded map."""
        self._publish(topics.PATH, lambda: convert.path(_path(backend, segments, T_camera_body), head))
        self._publish(topics.LANDMARKS, lambda: _landmarks(backend, head))
        self._publish(topics.GRAPH, lambda: _graph(backend, head))
        self._publish(topics.REFLECTORS, lambda: _reflectors(backend, head))
        self._publish(topics.OBJECTS, lambda: self._objects.markers(placed_objects(backend.map), head))

    def _publish(self, topic: str, make: Callable[[], Any]) -> None:
        """Once for each change, and only while somebody looks."""
        if topic not in self._shown and self._publishers[topic].get_subscription_count():
            self._publishers[topic].publish(make())
            self._shown.add(topic)


def _path(backend: Backend, segments: set[int], T_camera_body: Array) -> Trajectory:
    summary = backend.summary()
    shown = (summary.keyframes["submap"] == summary.main_submap) & np.isin(summary.keyframes["segment"], list(segments))
    keyframes = at_most(summary.keyframes[shown], _MOST_PATH_POSES)
    return Trajectory(keyframes["stamp_ns"], keyframes["T_map_camera"] @ T_camera_body)


def _landmarks(backend: Backend, head: Any) -> PointCloud2:
    positions_m, trust = backend.main_landmarks()
    return convert.cloud(head, positions_m, trust=trust)


def _reflectors(backend: Backend, head: Any) -> MarkerArray:
    found = placed_segments(backend.map, backend.map.reflectors)
    markers = [
        convert.lines(
            name, frames_m(found[found["kind"] == kind]), 0.04, (*(REFLECTOR_RGB[kind] / 255).tolist(), 1.0), head
        )
        for kind, name in enumerate(REFLECTOR_NAMES)
    ]
    return MarkerArray(markers=markers)


def _graph(backend: Backend, head: Any) -> MarkerArray:
    world, summary = backend.map, backend.summary()
    pairs = np.column_stack([world.edges["first"], world.edges["second"]])
    pairs = at_most(pairs[world.keyframes["submap"][pairs[:, 0]] == summary.main_submap], _MOST_EDGES)
    edges = convert.lines("links", world.keyframes["T_map_camera"][pairs][..., :3, 3], 0.004, _EDGE_RGBA, head)
    loops = convert.lines("loops", summary.loop_ends_m(), 0.02, _LOOP_RGBA, head)
    return MarkerArray(markers=[edges, loops])
