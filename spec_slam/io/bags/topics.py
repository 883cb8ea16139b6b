"""Finds the camera and its sensors among a bag's topics."""

import logging
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from posixpath import commonpath
from typing import Any

from spec_slam.config import MONO, RGBD, STEREO, InputConfig
from spec_slam.errors import InputError
from spec_slam.io.bags.names import info_beside, without_transport
from spec_slam.io.bags.ros_messages import encoding_of, is_depth
from spec_slam.io.recording import choose_sensor
from spec_slam.io.sync.assembler import COLOUR, DEPTH, RIGHT
from spec_slam.io.sync.motion_sensors import ACCEL, GYRO, IMU, WHEELS

_log = logging.getLogger(__name__)

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_DEPTH_NAME = re.compile("/depth(_registered)?(/|$)|aligned_depth")
_PICTURE_NAME = re.compile(r"(?<![a-z])(infra(red)?|ir|left|right|mono|cam\d|fisheye)(?![a-z])")
_WHEEL_NAMES = re.compile("wheel|encoder"), re.compile("(^|/)odom$")  # the likelier first
_NOT_WHEELS = re.compile("truth|mocap|vicon|/gt[/_]|/spec_slam/")
_PAIRS = (("infra1", "infra2"), ("left", "right"), ("cam0", "cam1"), ("fisheye1", "fisheye2"))


class SeveralTopicsError(InputError):
    def __init__(self, role: str, candidates: list[str]) -> None:
        options = "  or  ".join(f"--set input.{role}_topic={topic}" for topic in candidates)
        super().__init__(f"the bag has several {role} topics; choose with  {options}")
        self.role, self.candidates = role, candidates


def choose_topics(
    images: Mapping[str, Any], types: Mapping[str, str], config: InputConfig, is_planar: Callable[[str], bool]
) -> tuple[str, dict[str, str]]:
    """The sensor, and the topic for each role. `images` holds the first message of each image topic."""
    # Of one stream's transports, the one that loses least.
    by_loss = sorted(
        images, key=lambda topic: (topic.endswith("/compressed"), topic != without_transport(topic)), reverse=True
    )
    streams = sorted({without_transport(topic): topic for topic in by_loss if "/spec_slam/" not in topic}.values())
    depths = [topic for topic in streams if _holds_depth(topic, images[topic])]
    pictures = [topic for topic in streams if topic not in depths]
    rights = {
        left: left.replace(*pair)
        for left in pictures
        for pair in _PAIRS
        if pair[0] in left and left.replace(*pair) in pictures
    }
    offered = [sensor for sensor, topics in ((RGBD, depths), (STEREO, rights), (MONO, True)) if topics]
    sensor = choose_sensor(config.sensor, offered, "the bag")
    # A RealSense's infrared images are not further cameras.
    lefts = [topic for topic in pictures if topic not in rights.values()]
    coloured = [
        topic for topic in lefts if encoding_of(images[topic]) not in ("mono8", "8UC1", "mono16", "16UC1")
    ] or lefts
    colour = _one(list(rights) if sensor == STEREO else coloured, "colour", config.colour_topic, images)
    topics = {COLOUR: colour}
    if sensor == STEREO:
        if colour not in rights:
            raise InputError(f"{colour} is not the left image of a pair; those are {', '.join(rights)}")
        topics[RIGHT] = rights[colour]
    elif sensor == RGBD:
        depths = [topic for topic in depths if is_depth(images[topic])] or depths
        registered = [topic for topic in depths if images[topic].header.frame_id == images[colour].header.frame_id]
        topics[DEPTH] = _one(_nearest(registered or depths, colour), "depth", config.depth_topic, images)
    topics |= {f"{role}_info": info_beside(topic) for role, topic in topics.items()}
    return sensor, topics | _imu_topics(types, colour, config) | _wheel_topic(types, config, is_planar)


def cameras_to_choose_from(images: Mapping[str, Any], types: Mapping[str, str], config: InputConfig) -> list[str]:
    """Their image topics, if there are several."""
    try:
        choose_topics(images, types, replace(config, imu=False, wheels=False), lambda _: False)
    except SeveralTopicsError as error:
        return error.candidates if error.role == "colour" else []
    return []


def likely_wheels(odometry_topics: Collection[str]) -> list[str]:
    """By their names. True poses must never be taken for wheels."""
    allowed = [topic for topic in odometry_topics if not _NOT_WHEELS.search(topic)]
    return next(filter(None, (sorted(filter(name.search, allowed)) for name in _WHEEL_NAMES)), [])


def _holds_depth(topic: str, image: Any) -> bool:
    """16-bit grey is also how infrared cameras publish."""
    is_picture = _PICTURE_NAME.search(topic) and "depth" not in topic and encoding_of(image) != "32FC1"
    return bool(_DEPTH_NAME.search(topic) or (is_depth(image) and not is_picture))


def _imu_topics(types: Mapping[str, str], colour: str, config: InputConfig) -> dict[str, str]:
    imus = _nearest([topic for topic, kind in types.items() if kind == "sensor_msgs/msg/Imu" and config.imu], colour)
    halves = {role: topic for role in (GYRO, ACCEL) for topic in imus if f"/{role}/" in f"{topic}/"}
    if united := [topic for topic in imus if topic not in halves.values()]:
        return {IMU: min(united, key=len)}
    if len(halves) == 1:
        _log.warning("the bag has only half an IMU, %s, which goes unused; record both", *halves.values())
    return halves if len(halves) == 2 else {}


def _wheel_topic(types: Mapping[str, str], config: InputConfig, is_planar: Callable[[str], bool]) -> dict[str, str]:
    odometry = [topic for topic, kind in types.items() if kind == "nav_msgs/msg/Odometry"]
    if not config.wheels:
        return {}
    if config.wheel_topic:
        if (topic := f"/{config.wheel_topic.lstrip('/')}") not in odometry:
            raise InputError(f"the bag has no odometry on {config.wheel_topic}; it has {', '.join(odometry) or 'none'}")
        return {WHEELS: topic}
    planar = [topic for topic in odometry if not _NOT_WHEELS.search(topic) and is_planar(topic)]
    candidates = likely_wheels(planar) or planar
    if len(candidates) > 1:
        options = "  or  ".join(f"--set input.wheel_topic={topic}" for topic in candidates)
        _log.warning("several topics may be wheel odometry, so none is used; choose with  %s", options)
    return {WHEELS: candidates[0]} if len(candidates) == 1 else {}


def _nearest(topics: list[str], to: str) -> list[str]:
    shared = [len(commonpath([f"/{topic}", f"/{to}"])) for topic in topics]
    return [topic for topic, count in zip(topics, shared, strict=True) if count == max(shared)]


def _one(candidates: list[str], role: str, wanted: str, images: Collection[str]) -> str:
    if wanted in images:
        return wanted
    if wanted or not candidates:
        missing = f"no images on {wanted}" if wanted else f"no {role} images"
        raise InputError(f"the bag has {missing}" + (f"; its image topics are {', '.join(images)}" if images else ""))
    if len(candidates) > 1:
        raise SeveralTopicsError(role, sorted(candidates))
    return candidates[0]
