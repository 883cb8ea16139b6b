"""How ROS names the topics of an image. The launch files import this, so it needs only the standard library."""

import re

TRANSPORT = re.compile("/(compressed|compressedDepth|zstd)$")


def without_transport(topic: str) -> str:
    return TRANSPORT.sub("", topic)


def info_beside(image_topic: str) -> str:
    return f"{without_transport(image_topic).rpartition('/')[0]}/camera_info"
