"""Writing into the user's folders without losing what is there."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from spec_slam.errors import OutputError

_log = logging.getLogger(__name__)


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
    if files:
        shelf = next(path for number in count(1) if not (path := folder / f"earlier_{number}").exists())
        shelf.mkdir()
        for file in files:
            file.rename(shelf / file.name)
        _log.info("moved the earlier %s to %s", ", ".join(file.name for file in files), shelf)
