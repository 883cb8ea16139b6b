"""Writing into the user's folders without losing what is there."""

import fcntl
import logging
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from spec_slam.errors import OutputError

_log = logging.getLogger(__name__)


class Lock:
    """Keeps other runs from a file or a folder, until it is released or this process ends."""

    def __init__(self, path: Path) -> None:
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            self.release = weakref.finalize(self, os.close, self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputError(f"{path} is being written by another run; stop that one, or write elsewhere") from None
        except OSError as error:
            raise OutputError(f"cannot write to {path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def holds(self, path: Path) -> bool:
        """False once the file has been moved or replaced."""
        return self.release.alive and path.exists() and os.path.samestat(os.fstat(self._descriptor), path.stat())


def claim(folder: Path) -> Lock:
    check_writable(folder)
    return Lock(folder)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Makes the folder, and turns a failure to write into one clear line."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OutputError(f"cannot write to {folder}: {error.strerror or error}") from None


def check_writable(folder: Path) -> None:
    """So that a long run fails at its start instead of its end."""
    with writing_to(folder):
        TemporaryFile(dir=folder).close()


def matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]


def set_aside(folder: Path, paths: Iterable[Path]) -> None:
    """Moves the files that new results would replace into `earlier_1`, `earlier_2` and so on."""
    # A map that was cut off while saving is whole only with its journal.
    files = [file for path in paths for file in (path, path.with_name(f"{path.name}-journal")) if file.exists()]
    for file in files:
        Lock(file).release()  # refuses a map that is still being written
    if files:
        shelf = next(path for number in count(1) if not (path := folder / f"earlier_{number}").exists())
        shelf.mkdir()
        for file in files:
            file.rename(shelf / file.name)
        _log.info("moved the earlier %s to %s", ", ".join(file.name for file in files), shelf)
