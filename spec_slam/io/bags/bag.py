"""A bag as a recording."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from spec_slam.config import Config, InputConfig
from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.bag_files import BagFiles
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.bags.topics import IMAGE_TYPES, cameras_to_choose_from, choose_topics
from spec_slam.io.calibration import Calibration
from spec_slam.io.recording import Recording
from spec_slam.io.sync.assembler import COLOUR, DEPTH, INFOS, RIGHT, Assembler
from spec_slam.io.sync.motion_sensors import GYRO, IMU, WHEELS
from spec_slam.io.sync.robot import Robot
from spec_slam.types.frame import Frame, is_above_floor

_log = logging.getLogger(__name__)

_PATIENCE_NS, _LEAD_NS = 1_000_000_000, 500_000_000
_MOST_STATIC_MESSAGES, _SAMPLED_POSES = 1000, 50


class Bag(Recording):
    def __init__(self, name: str, files: BagFiles, config: Config, calibration: Calibration | None) -> None:
        self.name, self._files, self._calibration, self._frames = name, files, calibration, config.ros
        types = {topic: kind for topic, (kind, _) in files.topics.items()}
        images = files.firsts([topic for topic, kind in types.items() if kind in IMAGE_TYPES])
        statics = [topic for topic in types if topic.endswith("/tf_static")]
        count = min(sum(files.topics[topic][1] for topic in statics), _MOST_STATIC_MESSAGES)
        self._statics = [message for _, _, message in islice(files.messages(statics), count)]
        self._robot = self._rigid_robot()
        (self.sensor, self._topics), *others = self._cameras(images, types, config.input)
        self._rigs, self._camera_frame = (
            [self._topics, *(topics for _, topics in others)],
            images[self._topics[COLOUR]].header.frame_id,
        )
        self._infos = files.firsts(
            [topic for rig in self._rigs for role, topic in rig.items() if role in INFOS and topic in types]
        )
        # Most of a bag's messages can be on /tf, so that is read only if the camera is on a joint.
        self._joints = [topic for topic in types if topic.endswith("/tf") and self.mounting() is None]
        self.frame_count = files.topics[self._topics[COLOUR]][1]
        self.has_imu, self.has_wheels = bool(self._topics.keys() & {IMU, GYRO}), WHEELS in self._topics
        for assembler in self._assemblers(self._robot):
            for role in assembler.missing_infos():
                raise InputError(
                    f"the bag has no {assembler.topics[role]}; give the camera's calibration with --calibration"
                )

    def mounting(self) -> Array | None:
        return self._robot.T_base_camera(self._camera_frame, None)

    def frames(self) -> Iterator[Frame]:
        robot, roles = self._rigid_robot() if self._joints else self._robot, self._roles()
        assemblers, first_ns = self._assemblers(robot), None
        for _, time_ns, message in self._files.messages(self._joints):  # the first image may come before any of them
            if time_ns > (first_ns := first_ns or time_ns) + _LEAD_NS:
                break
            robot.transforms.add(message)
        for topic, _, message in self._files.messages([*roles, *self._joints]):
            if topic in roles:
                for number, role in roles[topic]:
                    assemblers[number].add(role, message)
                    yield from _decoded(assemblers[number], number)
            else:
                robot.transforms.add(message)
        for number, assembler in enumerate(assemblers):
            yield from _decoded(assembler, number, ended=True)

    def streams(self) -> dict[str, Array]:
        stamps_ns = defaultdict(list)
        for topic, _, message in self._files.messages(self._roles()):
            stamps_ns[topic].append(stamp_of(message))
        return {topic: np.array(stamps_ns[topic], np.int64) for topic in self._roles()}

    def _cameras(
        self, images: dict[str, Any], types: dict[str, str], config: InputConfig
    ) -> list[tuple[str, dict[str, str]]]:
        """Several are all used if each has depth and is mounted on the robot. The one that looks ahead comes first."""
        topics = cameras_to_choose_from(images, types, config)
        mountings = [self._robot.T_base_camera(images[topic].header.frame_id, None) for topic in topics]
        aheads = [pose[0, 2] for pose in mountings if pose is not None and is_above_floor(pose)]
        if topics and len(aheads) == len(topics):
            cameras = [
                choose_topics(
                    images,
                    types,
                    replace(config, colour_topic=topics[at], imu=config.imu and not rank),
                    self._is_planar,
                )
                for rank, at in enumerate(np.argsort(-np.array(aheads), kind="stable"))
            ]
            seconds = {rig.get(DEPTH, rig.get(RIGHT)) for _, rig in cameras}
            if len(seconds - {None}) == len(cameras):
                return cameras
        return [choose_topics(images, types, config, self._is_planar)]

    def _roles(self) -> dict[str, list[tuple[int, str]]]:
        """For each topic, the cameras that it serves, and how."""
        roles = defaultdict(list)
        for number, rig in enumerate(self._rigs):
            for role, topic in rig.items():
                if role not in INFOS:
                    roles[topic].append((number, role))
        return dict(roles)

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

    def _assemblers(self, robot: Robot) -> list[Assembler]:
        """A given calibration is the main camera's."""
        assemblers = [
            Assembler(rig, _PATIENCE_NS, robot, None if number else self._calibration)
            for number, rig in enumerate(self._rigs)
        ]
        for assembler in assemblers:
            for role in INFOS:
                if assembler.topics.get(role) in self._infos:
                    assembler.add(role, self._infos[assembler.topics[role]])
        return assemblers


def _decoded(assembler: Assembler, camera_number: int, ended: bool = False) -> Iterator[Frame]:
    for capture in assembler.captures(ended):
        try:
            yield assembler.frame(capture, camera_number)
        except DamagedImageError as error:
            _log.warning("%s; skipped", error)
