"""Finds the camera and its sensors among a bag's topics."""

import re
from collections.abc import Collection, Mapping
from posixpath import commonpath
from typing import Any

from spec_slam.config import MONO, RGBD, STEREO, InputConfig
from spec_slam.errors import InputError
from spec_slam.io.bags.ros_messages import encoding_of, is_depth
from spec_slam.io.recording import choose_sensor
from spec_slam.io.sync.assembler import COLOUR, DEPTH, RIGHT
from spec_slam.io.sync.motion_sensors import ACCEL, GYRO, IMU, WHEELS

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_TRANSPORT = re.compile("/compressed(Depth)?$")
_DEPTH_NAME = re.compile("/depth(_registered)?(/|$)|aligned_depth")
_PAIRS = (("infra1", "infra2"), ("left", "right"), ("cam0", "cam1"), ("fisheye1", "fisheye2"))


def choose_topics(
    images: Mapping[str, Any], types: Mapping[str, str], config: InputConfig
) -> tuple[str, dict[str, str]]:
    """The sensor, and the topic for each role. `images` holds the first message of each image topic."""
    streams = [topic for topic in images if _base(topic) == topic or _base(topic) not in images]
    depths = [topic for topic in streams if is_depth(images[topic]) or _DEPTH_NAME.search(topic)]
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
    coloured = [topic for topic in lefts if encoding_of(images[topic]) not in ("mono8", "8UC1")] or lefts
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
    return sensor, topics | _motion_topics(types, colour, config)


def info_beside(image_topic: str) -> str:
    return f"{_base(image_topic).rpartition('/')[0]}/camera_info"


def _motion_topics(types: Mapping[str, str], colour: str, config: InputConfig) -> dict[str, str]:
    imus = _nearest([topic for topic, kind in types.items() if kind == "sensor_msgs/msg/Imu" and config.imu], colour)
    halves = {role: topic for role in (GYRO, ACCEL) for topic in imus if f"/{role}" in topic}
    united = [topic for topic in imus if topic not in halves.values()]
    topics = {IMU: min(united, key=len)} if united else halves if len(halves) == 2 else {}
    if config.wheel_topic:
        odometry = [topic for topic, kind in types.items() if kind == "nav_msgs/msg/Odometry"]
        topics[WHEELS] = f"/{config.wheel_topic.lstrip('/')}"
        if topics[WHEELS] not in odometry:
            raise InputError(f"the bag has no odometry on {config.wheel_topic}; it has {', '.join(odometry) or 'none'}")
    return topics


def _base(topic: str) -> str:
    return _TRANSPORT.sub("", topic)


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
        options = "  or  ".join(f"--set input.{role}_topic={topic}" for topic in sorted(candidates))
        raise InputError(f"the bag has several {role} topics; choose with  {options}")
    return candidates[0]
