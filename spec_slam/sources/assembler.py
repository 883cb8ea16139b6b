"""Builds frames from a camera's ROS messages, whether they come from a bag or from live topics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spec_slam.core.camera import Camera
from spec_slam.core.errors import InputError
from spec_slam.core.frame import Frame
from spec_slam.sources.calibration import Calibration
from spec_slam.sources.pairing import Pairer
from spec_slam.sources.ros_messages import calibration_of, depth_of, image_of, stamp_of

COLOUR, COLOUR_INFO, DEPTH = "colour", "colour_info", "depth"


@dataclass(frozen=True)
class Capture:
    """One instant's messages, not yet decoded: dropping it costs nothing."""

    image: Any
    depth: Any | None


class Assembler:
    def __init__(self, topics: dict[str, str], patience_ns: int, calibration: Calibration | None = None) -> None:
        """`topics` holds the topic of each role."""
        self._topics, self._calibration = topics, calibration
        self._pairer: Pairer[Any] = Pairer(patience_ns)
        self._camera: Camera | None = None

    @property
    def is_calibrated(self) -> bool:
        return self._calibration is not None

    def add(self, role: str, message: Any) -> None:
        if role == COLOUR:
            self._pairer.add_image(stamp_of(message), message)
        elif role == DEPTH:
            self._pairer.add_depth(stamp_of(message), message)
        elif self._calibration is None:
            self._calibration = calibration_of(message, self._topics[role], "image_rect" in self._topics[COLOUR])

    def captures(self, ended: bool = False) -> Iterator[Capture]:
        for image, depth in self._pairer.pairs(ended):
            yield Capture(image.item, depth.item if depth else None)

    def frame(self, capture: Capture) -> Frame:
        if self._calibration is None:
            raise InputError(f"no calibration has come on {self._topics[COLOUR_INFO]}")
        image = image_of(capture.image, self._topics[COLOUR])
        self._camera = self._camera or self._calibration.camera(image.shape[1], image.shape[0])
        if capture.depth is None:
            return Frame(stamp_of(capture.image), image, None, self._camera)
        ours, theirs = capture.image.header.frame_id, capture.depth.header.frame_id
        if ours.lstrip("/") != theirs.lstrip("/"):
            raise InputError(
                f"{self._topics[DEPTH]} is in frame {theirs!r} and the image in {ours!r}; depth must be registered "
                "to the image (with realsense-ros, set align_depth.enable:=true)"
            )
        depth_m = depth_of(capture.depth, self._topics[DEPTH])
        return Frame(stamp_of(capture.image), image, depth_m, self._camera, stamp_of(capture.depth))
