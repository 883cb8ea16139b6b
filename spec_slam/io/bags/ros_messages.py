"""ROS messages to our types. rosbags' messages and rclpy's have the same fields, so this serves both."""

import struct
from typing import Any

import cv2
import numpy as np

from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array, make_pose
from spec_slam.io.bags.rvl import decode_rvl
from spec_slam.io.calibration import Calibration
from spec_slam.io.images import COLOUR, DEPTH, decode, in_metres

MM_PER_M = 1000
# Channels, and the conversion to RGB or grey. OpenCV names a Bayer pattern by its second row, ROS by its first.
_COLOUR = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, None),
    "8UC1": (1, None),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_DEPTH_HEADER = struct.Struct("<iff")


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def encoding_of(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format.partition(";")[0].strip())


def is_depth(message: Any) -> bool:
    return encoding_of(message) in _DEPTH


def image_of(message: Any, topic: str) -> Array:
    """RGB or grey, from an Image or a CompressedImage."""
    if hasattr(message, "format"):
        return decode(message.data, COLOUR, f"an image on {topic}")
    if message.encoding not in _COLOUR:
        raise InputError(f"{topic} is encoded as {message.encoding!r}; expected one of {', '.join(_COLOUR)}")
    channels, conversion = _COLOUR[message.encoding]
    pixels = _pixels(message, np.dtype("u1"), channels, topic)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Any, topic: str) -> Array:
    """Metres."""
    if hasattr(message, "format"):
        return in_metres(_decompressed_depth(message, f"an image on {topic}"), MM_PER_M, topic)
    if not is_depth(message):
        raise InputError(f"{topic} is encoded as {message.encoding!r}; depth must be 16UC1 millimetres or 32FC1 metres")
    return in_metres(_one_channel(message, topic), MM_PER_M, topic)


def labels_of(message: Any, topic: str) -> Array:
    if _DEPTH.get(message.encoding) != "u2":
        raise InputError(f"{topic} is encoded as {message.encoding!r}; expected mono16 or 16UC1")
    return _one_channel(message, topic)


def _one_channel(message: Any, topic: str) -> Array:
    kind = _DEPTH[message.encoding]
    return _pixels(message, np.dtype("<>"[bool(message.is_bigendian)] + kind), 1, topic).astype(kind, copy=False)


def calibration_of(info: Any, topic: str, rectified: bool) -> Calibration:
    """A rectified image is described by P, and a raw one by K and D."""
    k, d, p = (_numbers(info, name) for name in "kdp")
    if rectified and p[0]:
        return Calibration(topic, (p[0], p[5], p[2], p[6]), (), (info.width, info.height))
    return Calibration(topic, (k[0], k[4], k[2], k[5]), tuple(d), (info.width, info.height), info.distortion_model)


def stereo_pose(left: Any | None, right: Any, rectified: bool) -> Array | None:
    """T_left_right from the baseline in P, if there is one. R takes each raw camera to its rectified one."""
    p = _numbers(right, "p")
    if not (p[0] and p[3]):
        return None
    pose = make_pose(np.eye(3), [-p[3] / p[0], 0, 0])
    if rectified or left is None:
        return pose
    R_left, R_right = (make_pose(np.reshape(_numbers(info, "r"), (3, 3)), 0) for info in (left, right))
    return R_left.T @ pose @ R_right


def _numbers(info: Any, name: str) -> list[float]:
    """ROS 1 spells the names in capitals."""
    return [float(each) for each in getattr(info, name if hasattr(info, name) else name.upper())]


def _pixels(message: Any, dtype: np.dtype[Any], channels: int, topic: str) -> Array:
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * channels * dtype.itemsize
    if not 0 < row_bytes <= message.step or len(data) != message.height * message.step or not len(data):
        raise DamagedImageError(
            f"an image on {topic} has {len(data)} bytes for {message.width}x{message.height} {message.encoding}"
        )
    pixels = np.ascontiguousarray(data.reshape(message.height, -1)[:, :row_bytes]).view(dtype)
    return pixels if channels == 1 else pixels.reshape(message.height, -1, channels)


def _decompressed_depth(message: Any, name: str) -> Array:
    data = np.frombuffer(message.data, np.uint8)
    if "compressedDepth" not in message.format:
        return decode(data, DEPTH, name)
    body = data[_DEPTH_HEADER.size :]
    values = decode_rvl(body, name) if "rvl" in message.format else decode(body, DEPTH, name)
    if encoding_of(message) != "32FC1":
        return values
    _, a, b = _DEPTH_HEADER.unpack_from(message.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (np.maximum(values, 1) - np.float32(b)), 0).astype(np.float32)
