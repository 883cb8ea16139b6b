"""Finds the camera among a bag's topics."""

import re
from collections.abc import Collection, Mapping
from posixpath import commonpath
from typing import Any

from spec_slam.core.config import InputConfig
from spec_slam.core.errors import InputError
from spec_slam.sources.assembler import COLOUR, COLOUR_INFO, DEPTH
from spec_slam.sources.ros_messages import encoding_of, is_depth

_TRANSPORT = re.compile("/compressed(Depth)?$")


def choose_topics(images: Mapping[str, Any], infos: Collection[str], config: InputConfig) -> dict[str, str]:
    """The topic for each role. `images` holds the first message of each image topic."""
    streams = {
        topic: message for topic, message in images.items() if _base(topic) == topic or _base(topic) not in images
    }
    depths = [topic for topic, message in streams.items() if is_depth(message) or "depth" in topic.lower()]
    pictures = [topic for topic in streams if topic not in depths]
    # A RealSense's infrared images are not further cameras.
    pictures = [topic for topic in pictures if encoding_of(images[topic]) not in ("mono8", "8UC1")] or pictures
    colour = _one(pictures, "colour", config.colour_topic, images)
    frame = images[colour].header.frame_id
    depths = [topic for topic in depths if is_depth(images[topic])] or depths
    registered = [topic for topic in depths if images[topic].header.frame_id == frame]
    depth = _one(_nearest(registered or depths, colour), "depth", config.depth_topic, images)
    beside = f"{_base(colour).rpartition('/')[0]}/camera_info"
    return {
        COLOUR: colour,
        DEPTH: depth,
        COLOUR_INFO: next(iter(infos))
        if len(infos) == 1 == len(pictures) and "depth" not in next(iter(infos))
        else beside,
    }


def _base(topic: str) -> str:
    return _TRANSPORT.sub("", topic)


def _nearest(topics: list[str], to: str) -> list[str]:
    shared = [len(commonpath([f"/{topic}", f"/{to}"])) for topic in topics]
    return [topic for topic, count in zip(topics, shared, strict=True) if count == max(shared)]


def _one(candidates: list[str], role: str, wanted: str, images: Collection[str]) -> str:
    def options(topics: Collection[str]) -> str:
        return "  or  ".join(f"--set input.{role}_topic={topic}" for topic in sorted(topics))

    if wanted in images:
        return wanted
    if wanted or not candidates:
        missing = f"no images on {wanted}" if wanted else f"no {role} images"
        raise InputError(f"the bag has {missing}" + (f"; its image topics are {', '.join(images)}" if images else ""))
    if len(candidates) > 1:
        raise InputError(f"the bag has several {role} topics; choose with  {options(candidates)}")
    return candidates[0]
