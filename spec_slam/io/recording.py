"""What every kind of recording offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spec_slam.config import RGBD
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.types.frame import Frame

_READ_AHEAD = 4


class Recording(ABC):
    name: str
    frame_count: int
    """Some may yet prove unreadable."""
    sensor: str = RGBD
    has_imu: bool = False
    has_wheels = False
    is_footage = False
    """A video or plain pictures, rather than a robot's recording or a data set."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """From the start each time, in constant memory."""

    def main_frames(self) -> Iterator[Frame]:
        """Without those of a robot's further cameras."""
        return (frame for frame in self.frames() if not frame.camera_number)

    def streams(self) -> dict[str, Array]:
        """The stamps of each, in nanoseconds. The images come first."""
        return {"images": np.array([frame.stamp_ns for frame in self.frames()])}

    def mounting(self) -> Array | None:
        """The camera's pose on its robot or housing, if the recording gives a fixed one."""
        return None


def choose_sensor(wanted: str, offered: list[str], name: object) -> str:
    """`offered` has the best first."""
    if wanted and wanted not in offered:
        raise InputError(f"{name} has nothing for --sensor {wanted}; it offers {', '.join(offered)}")
    return wanted or offered[0]


def read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Decodes the next few on another core."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, frames, None) for _ in range(_READ_AHEAD))
        while (frame := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, frames, None))
            yield frame
