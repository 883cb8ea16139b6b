"""ROS 1 bags, and ROS 2 bags in sqlite3 or MCAP."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from spec_slam.core.config import InputConfig
from spec_slam.core.errors import DamagedImageError, InputError, SpecSlamError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array
from spec_slam.core.recording import Recording
from spec_slam.sources.assembler import COLOUR, INFOS, Assembler
from spec_slam.sources.calibration import Calibration
from spec_slam.sources.motion_sensors import GYRO, IMU
from spec_slam.sources.static_transforms import StaticTransforms
from spec_slam.sources.topics import IMAGE_TYPES, choose_topics

_log = logging.getLogger(__name__)

_PATIENCE_NS = 1_000_000_000


class Bag(Recording):
    def __init__(self, path: Path, files: list[Path], config: InputConfig, calibration: Calibration | None) -> None:
        self.name, self._path, self._calibration = path.name, path, calibration
        self._files = [path] if path / "metadata.yaml" in files else files
        self._transforms = StaticTransforms()
        with self._open() as reader:
            types = {topic: about.msgtype or "" for topic, about in reader.topics.items() if about.msgcount}
            images = {topic: _first(reader, topic) for topic, kind in types.items() if kind in IMAGE_TYPES}
            self.sensor, self.topics = choose_topics(images, types, config)
            self._infos = {
                role: _first(reader, topic) for role, topic in self.topics.items() if role in INFOS and topic in types
            }
            for _, message in islice(_messages(reader, [name for name in types if name.endswith("/tf_static")]), 1000):
                self._transforms.add(message)
            self._camera_frame = images[self.topics[COLOUR]].header.frame_id
            self.frame_count = reader.topics[self.topics[COLOUR]].msgcount
        self.has_imu = bool(self.topics.keys() & {IMU, GYRO})
        for role in self._assembler().missing_infos():
            raise InputError(f"the bag has no {self.topics[role]}; give the camera's calibration with --calibration")

    def mounting(self, base_frame: str) -> Array | None:
        return self._transforms.between(base_frame, self._camera_frame)

    def frames(self) -> Iterator[Frame]:
        assembler, roles = self._assembler(), {topic: role for role, topic in self.topics.items() if role not in INFOS}
        with self._open() as reader:
            for topic, message in _messages(reader, roles):
                assembler.add(roles[topic], message)
                yield from _decoded(assembler)
        yield from _decoded(assembler, ended=True)

    def _assembler(self) -> Assembler:
        assembler = Assembler(self.topics, _PATIENCE_NS, self._transforms, self._calibration)
        for role, message in self._infos.items():
            assembler.add(role, message)
        return assembler

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader(self._files, default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
                yield reader
        except SpecSlamError:
            raise
        except Exception as error:  # a damaged file surfaces as any of a dozen libraries' errors
            raise InputError(f"cannot read the bag {self._path}: {' '.join(str(error).split())}") from error


def _messages(reader: AnyReader, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
    connections = [each for each in reader.connections if each.topic in topics]
    for connection, _, data in reader.messages(connections) if connections else ():
        yield connection.topic, reader.deserialize(data, connection.msgtype)


def _first(reader: AnyReader, topic: str) -> Any:
    return next(_messages(reader, [topic]))[1]


def _decoded(assembler: Assembler, ended: bool = False) -> Iterator[Frame]:
    for capture in assembler.captures(ended):
        try:
            yield assembler.frame(capture)
        except DamagedImageError as error:
            _log.warning("%s; skipped", error)
