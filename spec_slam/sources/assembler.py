"""Builds frames from a camera's ROS messages, whether they come from a bag or from live topics."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spec_slam.core.camera import Camera
from spec_slam.core.errors import InputError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array
from spec_slam.sources.calibration import Calibration
from spec_slam.sources.pairing import Pairer
from spec_slam.sources.pose_history import PoseHistory
from spec_slam.sources.ros_messages import calibration_of, depth_of, image_of, stamp_of
from spec_slam.sources.static_transforms import StaticTransforms, pose_of

_log = logging.getLogger(__name__)

COLOUR, COLOUR_INFO, DEPTH = "colour", "colour_info", "depth"
WHEELS = "wheels"


@dataclass(frozen=True)
class Capture:
    """One instant's messages, not yet decoded: dropping it costs nothing."""

    image: Any
    depth: Any | None


class Assembler:
    def __init__(
        self,
        topics: dict[str, str],
        patience_ns: int,
        transforms: StaticTransforms,
        calibration: Calibration | None = None,
    ) -> None:
        """`topics` holds the topic of each role."""
        self._topics, self._calibration = topics, calibration
        self._pairer: Pairer[Any] = Pairer(patience_ns)
        self._camera: Camera | None = None
        self._transforms, self._wheels, self._told = transforms, PoseHistory(), set[str]()

    @property
    def is_calibrated(self) -> bool:
        return self._calibration is not None

    def add(self, role: str, message: Any) -> None:
        if role == COLOUR:
            self._pairer.add_image(stamp_of(message), message)
        elif role == DEPTH:
            self._pairer.add_depth(stamp_of(message), message)
        elif role == WHEELS:
            pose = message.pose.pose
            self._wheels.add(stamp_of(message), message.child_frame_id, pose_of(pose.position, pose.orientation))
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
        stamp_ns, depth_stamp_ns = stamp_of(capture.image), capture.depth and stamp_of(capture.depth)
        return Frame(
            stamp_ns, image, self._depth(capture), self._camera, depth_stamp_ns, self._by_wheels(capture.image)
        )

    def _by_wheels(self, image: Any) -> Array | None:
        if (T_wheels_base := self._wheels.at(stamp_of(image))) is None:
            return None
        T_base_camera = self._mounting(self._wheels.child_frame, image, "wheel odometry")
        return None if T_base_camera is None else T_wheels_base @ T_base_camera

    def _mounting(self, frame: str, image: Any, sensor: str) -> Array | None:
        T_frame_camera = self._transforms.between(frame, image.header.frame_id)
        if T_frame_camera is None and sensor not in self._told:
            self._told.add(sensor)
            _log.warning("tf_static does not link %s to %s, so %s goes unused", frame, image.header.frame_id, sensor)
        return T_frame_camera

    def _depth(self, capture: Capture) -> Array | None:
        if capture.depth is None:
            return None
        ours, theirs = capture.image.header.frame_id, capture.depth.header.frame_id
        if ours.lstrip("/") != theirs.lstrip("/"):
            raise InputError(
                f"{self._topics[DEPTH]} is in frame {theirs!r} and the image in {ours!r}; depth must be registered "
                "to the image (with realsense-ros, set align_depth.enable:=true)"
            )
        return depth_of(capture.depth, self._topics[DEPTH])
