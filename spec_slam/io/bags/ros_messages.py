"""ROS messages to our types. rosbags' messages and rclpy's have the same fields, so this serves both."""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.camera import MAX_SIDE_PX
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
_GREY_16 = ("mono16", "16UC1")
_ZSTD_HEADER = struct.Struct("<IIBII")
_MOST_BYTES = 4 * MAX_SIDE_PX**2
_DEPTH_HEADER = struct.Struct("<iff")


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def encoding_of(message: Any) -> str:
    if _is_zstd(message):
        return _zstd_header(message)[0].encoding
    return str(message.encoding if hasattr(message, "encoding") else message.format.partition(";")[0].strip())


def is_depth(message: Any) -> bool:
    return encoding_of(message) in _DEPTH


def image_of(message: Any, topic: str) -> Array:
    """RGB or grey, from an Image or a CompressedImage."""
    message = _unpacked(message, topic)
    if hasattr(message, "format"):
        if encoding_of(message) in _GREY_16:
            return _in_8_bits(decode(message.data, DEPTH, f"an image on {topic}"))
        return decode(message.data, COLOUR, f"an image on {topic}")
    if message.encoding in _GREY_16:
        return _in_8_bits(_one_channel(message, topic))
    if message.encoding not in _COLOUR:
        raise InputError(
            f"{topic} is encoded as {message.encoding!r}; expected one of {', '.join([*_COLOUR, *_GREY_16])}"
        )
    channels, conversion = _COLOUR[message.encoding]
    pixels = _pixels(message, np.dtype("u1"), channels, topic)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Any, topic: str) -> Array:
    """Metres."""
    message = _unpacked(message, topic)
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


def _in_8_bits(pixels: Array) -> Array:
    """Sensors fill anything from 8 to 16 of the bits, so the gain follows the image, as an exposure would."""
    return cv2.convertScaleAbs(pixels, alpha=255 / max(float(np.quantile(pixels[::8, ::8], 0.995)), 255))


def _is_zstd(message: Any) -> bool:
    return getattr(message, "format", "") == "zstd"


def _zstd_header(message: Any) -> tuple[SimpleNamespace, int]:
    """The fields of the `Image`, and where its pixels start."""
    head = bytes(message.data[:100]).ljust(_ZSTD_HEADER.size, b"\0")
    height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(head)
    encoding = head[_ZSTD_HEADER.size :][:length].decode("latin-1")
    fields = SimpleNamespace(height=height, width=width, is_bigendian=is_bigendian, step=step, encoding=encoding)
    return fields, _ZSTD_HEADER.size + length


def _unpacked(message: Any, topic: str) -> Any:
    """Despite its name, Jazzy's zstd transport compresses with gzip."""
    if not _is_zstd(message):
        return message
    image, start = _zstd_header(message)
    try:
        limit = min(image.height * image.step, _MOST_BYTES) + 1
        image.data = zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(bytes(message.data[start:]), limit)
    except zlib.error:
        raise DamagedImageError(f"an image on {topic} is damaged, or is not from Jazzy's zstd transport") from None
    return image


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
