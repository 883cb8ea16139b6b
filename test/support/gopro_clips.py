"""Writes videos, and telemetry, as a GoPro does."""

import json
import struct
from fractions import Fraction

import av
import numpy as np

# Which optical axis each of GoPro's is, and its sign.
AXES = {"X": (0, -1), "Y": (2, -1), "Z": (1, -1)}


def record(key, kind, size, body):
    return struct.pack(">4scBH", key.encode(), kind.encode(), size, len(body) // size) + body + bytes(-len(body) % 4)


def nested(key, *records):
    return record(key, "\0", 4, b"".join(records))


def payload(samples, total, order, stamped=True, as_matrix=False):
    """`samples` are IMU rows along the optical axes, on the video's clock; `total` counts all so far."""
    clock = [record("STMP", "J", 8, struct.pack(">Q", round(1e6 * (samples[0, 0] + 0.08))))] * stamped
    label = record("ORIN", "c", 1, order.encode())
    if as_matrix:
        matrix = [[(axis.upper() == wanted) * (1 if axis.isupper() else -1) for axis in order] for wanted in "ZXY"]
        label = record("MTRX", "f", 36, np.array(matrix, ">f4").tobytes())
    streams = []
    for key, vectors, scale in (("GYRO", samples[:, 1:4], 4000), ("ACCL", samples[:, 4:], 1000)):
        stored = [
            vectors[:, AXES[axis.upper()][0]] * AXES[axis.upper()][1] * (1 if axis.isupper() else -1) for axis in order
        ]
        values = record(key, "s", 6, np.round(scale * np.transpose(stored)).astype(">i2").tobytes(order="C"))
        counted = record("TSMP", "L", 4, struct.pack(">I", total)), record("SCAL", "s", 2, struct.pack(">h", scale))
        streams.append(nested("STRM", *clock, *counted, label, values))
    return nested("DEVC", record("DVNM", "c", 1, b"HERO"), *streams)


def write_clip(path, frames, payloads=(), template=None, settings=b"", rate=15, form=None):
    """`template` is a real GoPro file, whose telemetry track gives ours its kind."""
    with av.open(str(path), "w", format=form) as clip:
        video = clip.add_stream("libx264", rate, options={"crf": "14", "preset": "ultrafast", "g": "5"})
        video.height, video.width = frames[0].image.shape[:2]
        if payloads:
            with av.open(template) as real:
                track = clip.add_stream_from_template(real.streams.data[1])
            track.metadata["handler_name"] = "GoPro MET"
        for frame in frames:
            clip.mux(video.encode(av.VideoFrame.from_ndarray(frame.image, format="rgb24")))
        clip.mux(video.encode())
        for second, data in enumerate(payloads):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.pts, packet.dts, packet.duration = (
                track,
                Fraction(1),
                second,
                second,
                1,
            )
            clip.mux(packet)
    if settings:
        _add_settings(path, settings)
    return path


def _add_settings(path, settings):
    """The muxer ends the file with moov, and that with udta."""
    data, box = bytearray(path.read_bytes()), struct.pack(">I4s", 8 + len(settings), b"GPMF") + settings
    for name in (b"moov", b"udta"):
        at = data.rindex(name) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(box)).to_bytes(4)
    path.write_bytes(data + box)


def write_lens(path, camera, rectified=None):
    text = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"data": camera.matrix.ravel().tolist()},
    }
    text |= {"projection_matrix": {"data": (rectified.matrix @ np.eye(3, 4)).ravel().tolist()}} if rectified else {}
    path.write_text(json.dumps(text | {"distortion_coefficients": {"data": camera.parameters[4:9].tolist()}}))
    return path
