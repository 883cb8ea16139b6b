"""Which file the `backend` node keeps its map in, and the services that save, load and reset it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from std_srvs.srv import SetBool, Trigger

from spec_slam.backend.map_session import MapSession
from spec_slam.errors import ConfigError, SpecSlamError
from spec_slam.io.output import check_writable
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.grid_saver import GridSaver
from spec_slam.session.results import MAP_FILE


class MapServices:
    def __init__(self, node: SlamNode, map_session: MapSession, on_new_map: Callable[[], None]) -> None:
        self._node, self._map_session, self._on_new_map = node, map_session, on_new_map
        self._grid = GridSaver(node)
        ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros")
        folder = (
            node.config.ros.output_dir or ros_home / "spec_slam" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}"
        )
        self._own_file = Path(folder).expanduser().resolve() / MAP_FILE
        self._file = self._named_file() or self._own_file
        if self._named_file() and (self._file.exists() or map_session.localizing):
            map_session.load(self._file)
        node.get_logger().info(self._follow(map_session.localizing))
        for name, kind, action in (
            ("save_map", Trigger, lambda _: self._save()),
            ("load_map", Trigger, lambda _: self._load()),
            ("reset", Trigger, lambda _: self._reset()),
            ("set_localization", SetBool, lambda request: self._follow(request.data)),
        ):
            node.create_service(kind, f"spec_slam/{name}", _answering(action))

    def _named_file(self) -> Path | None:
        name = self._node.get_parameter("map.path").value
        return Path(name).expanduser().resolve() if name else None

    def _follow(self, localizing: bool) -> str:
        if not localizing:
            check_writable(self._file.parent)
            self._map_session.write_to(self._file, replace=self._map_session.backend.map.home is not None)
        self._map_session.set_localizing(localizing)
        return f"localising in {self._file}" if localizing else f"mapping into {self._file}"

    def _save(self) -> str:
        path = self._named_file() or self._file
        if self._map_session.localizing and path == self._file:
            raise ConfigError(f"localising leaves {path} as it is; set map.path to another file first")
        self._map_session.save_copy(path)
        return f"saved {path}{self._grid.save_beside(path)}"

    def _load(self) -> str:
        if (path := self._named_file()) is None:
            raise ConfigError("set this node's map.path to the map first")
        self._map_session.load(path)
        self._file = path
        self._grid.forget()
        self._on_new_map()
        return self._follow(self._map_session.localizing)

    def _reset(self) -> str:
        self._file = self._own_file if self._map_session.localizing else self._file
        self._map_session.reset()
        self._grid.forget()
        self._on_new_map()
        return self._follow(False)


def _answering(action: Callable[[Any], str]) -> Callable[[Any, Any], Any]:
    def answer(request: Any, response: Any) -> Any:
        try:
            response.message, response.success = action(request), True
        except SpecSlamError as error:
            response.message = str(error)
        return response

    return answer
