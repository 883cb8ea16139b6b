"""What every kind of recording offers."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from spec_slam.core.frame import Frame

_READ_AHEAD = 4


class Recording(Protocol):
    name: str
    frame_count: int
    """Some may yet prove unreadable."""

    def frames(self) -> Iterator[Frame]:
        """From the start each time, in constant memory."""


def read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Decodes the next few on another core."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, frames, None) for _ in range(_READ_AHEAD))
        while (frame := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, frames, None))
            yield frame
