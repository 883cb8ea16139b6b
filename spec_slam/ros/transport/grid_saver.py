"""Writes the `dense` node's latest grid beside a map file."""

from pathlib import Path

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.serialization import deserialize_message

from spec_slam.io.export.grid import write_grid
from spec_slam.io.output import set_aside, writing_to
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import LATCHED, SlamNode
from spec_slam.session.results import MAP_FILE
from spec_slam.types.grid import Grid


class GridSaver:
    def __init__(self, node: SlamNode) -> None:
        self._latest, self._written, self._is_enabled = b"", set[Path](), node.config.dense.enabled
        if self._is_enabled:
            node.create_subscription(OccupancyGrid, topics.MAP, self._keep, LATCHED, raw=True)

    def forget(self) -> None:
        self._latest = b""

    def save_beside(self, map_file: Path) -> str:
        """Gives the end of a sentence that says what happened."""
        if not self._latest:
            return "; there is no grid yet" if self._is_enabled else ""
        message = deserialize_message(self._latest, OccupancyGrid)
        info, corner = message.info, message.info.origin.position
        cells = np.frombuffer(message.data, np.int8).reshape(info.height, info.width)
        path = map_file.with_name("grid.yaml" if map_file.name == MAP_FILE else f"{map_file.stem}_grid.yaml")
        with writing_to(path.parent):
            if path not in self._written:
                set_aside(path.parent, [path, path.with_suffix(".pgm"), path.with_suffix(".unedited.png")])
            write_grid(Grid(cells, round(info.resolution, 6), np.array([corner.x, corner.y, corner.z])), path)
        self._written.add(path)
        return f" and {path}"

    def _keep(self, data: bytes) -> None:
        self._latest = data
