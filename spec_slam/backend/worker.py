"""The far side of `BackendProcess`. It ends when the connection does, so it never outlives its parent."""

import logging
import sys
from contextlib import suppress
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection

from spec_slam.backend.map_session import MapSession
from spec_slam.errors import SpecSlamError
from spec_slam.runtime.process import configure_process


def serve(connection: Connection) -> None:
    map_session, notes = MapSession(connection.recv()), BufferingHandler(sys.maxsize)
    logging.getLogger("spec_slam").addHandler(notes)
    logging.getLogger("spec_slam").setLevel(logging.INFO)
    try:
        while True:
            map_session.autosave()
            if connection.poll(1.0):
                method, arguments = connection.recv()
                try:
                    answer = getattr(map_session, method)(*arguments)
                except SpecSlamError as error:
                    answer = error
                connection.send((answer, [(note.levelno, note.getMessage()) for note in notes.buffer]))
                notes.flush()
    finally:
        with suppress(SpecSlamError):
            map_session.flush()


if __name__ == "__main__":
    configure_process()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
