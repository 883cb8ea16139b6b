"""The far side of `BackendProcess`. It ends when the connection does, so it never outlives its parent."""

import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from spec_slam.backend.backend import Backend
from spec_slam.core.errors import SpecSlamError


def serve(connection: Connection) -> None:
    backend = Backend(connection.recv())
    while True:
        method, arguments = connection.recv()
        try:
            connection.send(getattr(backend, method)(*arguments))
        except SpecSlamError as error:
            connection.send(error)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
