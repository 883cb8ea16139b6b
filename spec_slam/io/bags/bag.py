"""A bag as a recording."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from spec_slam.config import Config
from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.bag_files import BagFiles
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.bags.topics import IMAGE_TYPES, choose_topics
from spec_slam.io.calibration import Calibration
from spec_slam.io.recording import Recording
from spec_slam.io.sync.assembler import COLOUR, INFOS, Assembler
from spec_slam.io.sync.motion_sensors import GYRO, IMU, WHEELS
from spec_slam.io.sync.robot import Robot
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_PATIENCE_NS, _LEAD_NS = 1_000_000_000, 500_000_000
_MOST_STATIC_MESSAGES, _SAMPLED_POSES = 1000, 50


class Bag(Recording):
    def __init__(self, name: str, files: BagFiles, config: Config, calibration: Calibration | None) -> None:
        self.name, self._files, self._calibration, self._frames = name, files, calibration, config.ros
        types = {topic: kind for topic, (kind, _) in files.topics.items()}
        images = files.firsts([topic for topic, kind in types.items() if kind in IMAGE_TYPES])
        self.sensor, self._topics = choose_topics(images, types, config.input, self._is_planar)
        self._infos = files.firsts([topic for role, topic in self._topics.items() if role in INFOS and topic in types])
        statics = [topic for topic in types if topic.endswith("/tf_static")]
        count = min(sum(files.topics[topic][1] for topic in statics), _MOST_STATIC_MESSAGES)
        self._statics = [message for _, _, message in islice(files.messages(statics), count)]
        self._camera_frame, self._robot = images[self._topics[COLOUR]].header.frame_id, self._rigid_robot()
        # Most of a bag's messages can be on /tf, so that is read only if the camera is on a joint.
        self._joints = [topic for topic in types if topic.endswith("/tf") and self.mounting() is None]
        self.frame_count = files.topics[self._topics[COLOUR]][1]
        self.has_imu, self.has_wheels = bool(self._topics.keys() & {IMU, GYRO}), WHEELS in self._topics
        for role in self._assembler(self._robot).missing_infos():
            raise InputError(f"the bag has no {self._topics[role]}; give the camera's calibration with --calibration")

    def mounting(self) -> Array | None:
        return self._robot.T_base_camera(self._camera_frame, None)

    def frames(self) -> Iterator[Frame]:
        robot, roles = self._rigid_robot() if self._joints else self._robot, self._roles()
        assembler, first_ns = self._assembler(robot), None
        for _, time_ns, message in self._files.messages(self._joints):  # the first image may come before any of them
            if time_ns > (first_ns := first_ns or time_ns) + _LEAD_NS:
                break
            robot.transforms.add(message)
        for topic, _, message in self._files.messages([*roles, *self._joints]):
            if topic in roles:
                assembler.add(roles[topic], message)
                yield from _decoded(assembler)
            else:
                robot.transforms.add(message)
        yield from _decoded(assembler, ended=True)

    def streams(self) -> dict[str, Array]:
        stamps_ns = defaultdict(list)
        for topic, _, message in self._files.messages(self._roles()):
            stamps_ns[topic].append(stamp_of(message))
        return {topic: np.array(stamps_ns[topic], np.int64) for topic in self._roles()}

    def _roles(self) -> dict[str, str]:
        return {topic: role for role, topic in self._topics.items() if role not in INFOS}

    def _is_planar(self, topic: str) -> bool:
        """Wheels know nothing of height or tilt. Odometry that does comes from some other sensor."""
        poses = [message.pose.pose for _, _, message in islice(self._files.messages([topic]), _SAMPLED_POSES)]
        rows = [[pose.position.z, pose.orientation.x, pose.orientation.y] for pose in poses]
        return bool(rows) and bool(np.ptp(rows, axis=0).max() < 1e-6)

    def _rigid_robot(self) -> Robot:
        robot = Robot(self._frames)
        for message in self._statics:
            robot.transforms.add_static(message)
        return robot

    def _assembler(self, robot: Robot) -> Assembler:
        assembler = Assembler(self._topics, _PATIENCE_NS, robot, self._calibration)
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
