"""A bag as a recording."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from spec_slam.config import InputConfig
from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.bag_files import BagFiles
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.bags.topics import IMAGE_TYPES, choose_topics
from spec_slam.io.calibration import Calibration
from spec_slam.io.recording import Recording
from spec_slam.io.sync.assembler import COLOUR, INFOS, Assembler
from spec_slam.io.sync.motion_sensors import GYRO, IMU
from spec_slam.io.sync.static_transforms import StaticTransforms
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_PATIENCE_NS = 1_000_000_000
_MOST_STATIC_MESSAGES = 1000


class Bag(Recording):
    def __init__(self, name: str, files: BagFiles, config: InputConfig, calibration: Calibration | None) -> None:
        self.name, self._files, self._calibration, self._transforms = name, files, calibration, StaticTransforms()
        types = {topic: kind for topic, (kind, _) in files.topics.items()}
        images = files.firsts([topic for topic, kind in types.items() if kind in IMAGE_TYPES])
        self.sensor, self._topics = choose_topics(images, types, config)
        self._infos = files.firsts([topic for role, topic in self._topics.items() if role in INFOS and topic in types])
        statics = [topic for topic in types if topic.endswith("/tf_static")]
        for _, _, message in islice(
            files.messages(statics), min(sum(files.topics[topic][1] for topic in statics), _MOST_STATIC_MESSAGES)
        ):
            self._transforms.add(message)
        self._camera_frame = images[self._topics[COLOUR]].header.frame_id
        self.frame_count = files.topics[self._topics[COLOUR]][1]
        self.has_imu = bool(self._topics.keys() & {IMU, GYRO})
        for role in self._assembler().missing_infos():
            raise InputError(f"the bag has no {self._topics[role]}; give the camera's calibration with --calibration")

    def mounting(self, base_frame: str) -> Array | None:
        return self._transforms.between(base_frame, self._camera_frame)

    def frames(self) -> Iterator[Frame]:
        assembler, roles = self._assembler(), self._roles()
        for topic, _, message in self._files.messages(roles):
            assembler.add(roles[topic], message)
            yield from _decoded(assembler)
        yield from _decoded(assembler, ended=True)

    def streams(self) -> dict[str, Array]:
        stamps_ns = defaultdict(list)
        for topic, _, message in self._files.messages(self._roles()):
            stamps_ns[topic].append(stamp_of(message))
        return {topic: np.array(stamps_ns[topic], np.int64) for topic in self._roles()}

    def _roles(self) -> dict[str, str]:
        return {topic: role for role, topic in self._topics.items() if role not in INFOS}

    def _assembler(self) -> Assembler:
        assembler = Assembler(self._topics, _PATIENCE_NS, self._transforms, self._calibration)
        for role in INFOS:
            if self._topics.get(role) in self._infos:
                assembler.add(role, self._infos[self._topics[role]])
        return assembler


def _decoded(assembler: Assembler, ended: bool = False) -> Iterator[Frame]:
    for capture in assembler.captures(ended):
        try:
            yield assembler.frame(capture)
        except DamagedImageError as error:
            _log.warning("%s; skipped", error)
