"""GoPro's telemetry format: nested, big-endian records of a four-letter key, a type, a size and a count."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array

Stream = dict[str, Any]
_HEADER = struct.Struct(">4scBH")
_NUMBERS = {
    b"b": "i1",
    b"B": "u1",
    b"s": "i2",
    b"S": "u2",
    b"l": "i4",
    b"L": "u4",
    b"j": "i8",
    b"J": "u8",
    b"f": "f4",
    b"d": "f8",
}
_DEEPEST = 4
# Seen from behind, GoPro's X points left, Y backward and Z up.
_OPTICAL_AXES = {"X": (-1, 0, 0), "Y": (0, 0, -1), "Z": (0, -1, 0)}
_UNLABELLED_ORDERS = {"Hero6 Black": "YxZ", "Fusion": "yXZ"}  # HERO5 stores ZXY


@dataclass(frozen=True)
class Payload:
    start_s: float
    """On the video's clock."""
    duration_s: float
    streams: list[Stream]


def parse(data: bytes, depth: int = 0, inherited: Stream | None = None) -> Iterator[Stream]:
    """The values of each level, with those of the levels around it. Reading stops where the data makes no sense."""
    values, at = dict(inherited or {}), 0
    while at + _HEADER.size <= len(data):
        key, kind, size, count = _HEADER.unpack_from(data, at)
        body, name = data[at + _HEADER.size : at + _HEADER.size + size * count], key.decode("latin-1")
        at += _HEADER.size + (size * count + 3) // 4 * 4
        if kind == b"\0" and depth < _DEEPEST:
            yield from parse(body, depth + 1, {"DVNM": values.get("DVNM", "")})
        elif kind == b"c":
            values[name] = body.rstrip(b"\0").decode("latin-1")
        elif kind in _NUMBERS and len(body) == size * count > 0 and size % int(_NUMBERS[kind][1]) == 0:
            with np.errstate(invalid="ignore"):
                values[name] = np.frombuffer(body, f">{_NUMBERS[kind]}").astype(float).reshape(count, -1)
    yield values


def number(stream: Stream, key: str) -> float | None:
    value = stream.get(key)
    return float(value.flat[0]) if isinstance(value, np.ndarray) and np.isfinite(value.flat[0]) else None


def imu_samples(payloads: Sequence[Payload]) -> Array | None:
    """Rows of the video's time, angular velocity and specific force, along the optical axes."""
    (gyro_s, rates), (accel_s, forces) = (_timed(payloads, key) for key in ("GYRO", "ACCL"))
    if min(len(gyro_s), len(accel_s)) < 2:
        return None
    return np.column_stack([gyro_s, rates, *(np.interp(gyro_s, accel_s, column) for column in forces.T)])


def _timed(payloads: Sequence[Payload], key: str) -> tuple[Array, Array]:
    """True rates differ from nominal ones, so times come from the stamp and the count of each payload."""
    found = [
        (payload, stream, vectors)
        for payload in payloads
        for stream in payload.streams
        if (vectors := _vectors(stream, key)) is not None
    ]
    if not found:
        return np.zeros(0), np.zeros((0, 3))
    counts = np.array([len(vectors) for _, _, vectors in found])
    ends = np.array([number(stream, "TSMP") or 0 for _, stream, _ in found])
    ends = ends if (np.diff(ends) >= counts[1:]).all() else counts.cumsum()
    indices = np.concatenate([np.arange(count) + end - count for end, count in zip(ends, counts, strict=True)])
    edges = np.append(ends - counts, ends[-1])
    starts_s = np.array([number(stream, "STMP") or np.nan for _, stream, _ in found]) * 1e-6 - _clock_start_s(payloads)
    if len(found) > 1 and (np.diff(starts_s) > 0).all():
        last_s = starts_s[-1] + counts[-1] * (starts_s[-1] - starts_s[0]) / (edges[-2] - edges[0])
        times_s = np.interp(indices, edges, np.append(starts_s, last_s))
    else:
        # A payload's own time is only roughly that of its first sample, and a line through them all does better.
        edges_s = [*(payload.start_s for payload, _, _ in found), found[-1][0].start_s + found[-1][0].duration_s]
        whole = slice(max(len(found), 2))
        times_s = np.polyval(np.polyfit(edges[whole] - edges[0], edges_s[whole], 1), indices - edges[0])
    return times_s, np.concatenate([vectors for _, _, vectors in found])


def _clock_start_s(payloads: Sequence[Payload]) -> float:
    """The stamp at which the video starts. Exposure times are logged once a frame, so their stream tells."""
    stamped = [stream for stream in payloads[0].streams if number(stream, "STMP")]
    by_frame = [stream for stream in stamped if "SHUT" in stream] or stamped
    return (number(by_frame[0], "STMP") or 0) * 1e-6 - payloads[0].start_s if by_frame else np.nan


def _vectors(stream: Stream, key: str) -> Array | None:
    values, scale, matrix = stream.get(key), number(stream, "SCAL") or 1.0, stream.get("MTRX")
    if not (isinstance(values, np.ndarray) and values.shape[1] == 3):
        return None
    order = stream.get("ORIN", _UNLABELLED_ORDERS.get(str(stream.get("DVNM")), "ZXY"))
    with np.errstate(all="ignore"):
        if "ORIN" not in stream and isinstance(matrix, np.ndarray) and matrix.size == 9:
            values, order = values @ matrix.reshape(3, 3).T, stream.get("ORIO", "ZXY")
        if not isinstance(order, str) or sorted(order.upper()) != ["X", "Y", "Z"]:
            return None
        return (
            values / scale @ [np.multiply(_OPTICAL_AXES[axis.upper()], 1 if axis.isupper() else -1) for axis in order]
        )
