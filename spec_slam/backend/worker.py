"""The far side of `BackendProcess`. It ends when the connection does, so it never outlives its parent."""

import logging
import sys
from contextlib import suppress
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection

from spec_slam.backend.map_session import Keeper
from spec_slam.errors import SpecSlamError
from spec_slam.runtime.process import be_frugal


def serve(connection: Connection) -> None:
    keeper, notes = Keeper(connection.recv()), BufferingHandler(sys.maxsize)
    logging.getLogger("spec_slam").addHandler(notes)
    logging.getLogger("spec_slam").setLevel(logging.INFO)
    try:
        while True:
            keeper.autosave()
            if connection.poll(1.0):
                method, arguments = connection.recv()
                try:
                    answer = getattr(keeper, method)(*arguments)
                except SpecSlamError as error:
                    answer = error
                connection.send((answer, [(note.levelno, note.getMessage()) for note in notes.buffer]))
                notes.flush()
    finally:
        with suppress(SpecSlamError):
            keeper.flush()


if __name__ == "__main__":
    be_frugal()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
