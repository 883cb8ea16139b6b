"""Two ways to reach the back end: in a process of its own, because GTSAM holds the GIL, or in this one."""

import logging
import os
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from spec_slam.config import Config
from spec_slam.errors import BackendError, SpecSlamError
from spec_slam.runtime.process import ONE_THREAD

if TYPE_CHECKING:
    from spec_slam.backend.map_session import MapSession


class LocalBackend:
    """Calls a `MapSession`'s methods in this process."""

    def __init__(self, map_session: "MapSession") -> None:
        self._map_session, self._answer = map_session, None

    def ask(self, method: str, *arguments: Any) -> None:
        self._answer = getattr(self._map_session, method)(*arguments)

    def answer(self) -> Any:
        return self._answer

    def close(self) -> None:
        with suppress(SpecSlamError):
            self._map_session.flush()


class BackendProcess:
    """Calls them in another process, one at a time."""

    def __init__(self, config: Config) -> None:
        ours, theirs = socket.socketpair()
        # Not multiprocessing, which would run the user's script again. Its own session keeps Ctrl-C from it.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spec_slam.backend.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        self._connection.send(config)

    def ask(self, method: str, *arguments: Any) -> None:
        """Returns at once. Take the answer before asking again."""
        try:
            self._connection.send((method, arguments))
        except OSError:
            raise self._death() from None

    def answer(self) -> Any:
        try:
            answer, notes = self._connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        for level, note in notes:
            logging.getLogger(__name__).log(level, "%s", note)
        if isinstance(answer, SpecSlamError):
            raise answer
        return answer

    def close(self) -> None:
        self._connection.close()
        self._process.wait()

    def _death(self) -> BackendError:
        self.close()
        return BackendError(f"the back end has stopped, with status {self._process.returncode}")
