"""Reads bags from front to back, for those whose index was never written because the recorder was cut off."""

import bz2
import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

RawMessage = tuple[str, str, int, bytes]
"""Topic, type, time of recording in nanoseconds, and the serialised message."""

_ROS1_MAGIC, _MESSAGE, _CHUNK, _CONNECTION = b"#ROSBAG V2.0\n", b"\x02", b"\x05", b"\x07"
_LARGEST_RECORD = 1 << 29


def is_ros1(file: Path) -> bool:
    return file.name.endswith((".bag", ".bag.active"))


def salvage(file: Path) -> Iterator[RawMessage]:
    """Raises where the damage begins."""
    return (_from_ros1 if is_ros1(file) else _from_mcap if file.suffix == ".mcap" else _from_sqlite)(file)


def _from_mcap(file: Path) -> Iterator[RawMessage]:
    types, channels = {0: ""}, {}
    with file.open("rb") as stream:
        for record in StreamReader(stream, record_size_limit=_LARGEST_RECORD).records:
            if isinstance(record, Schema):
                types[record.id] = record.name
            elif isinstance(record, Channel):
                channels[record.id] = record.topic, types[record.schema_id]
            elif isinstance(record, Message):
                yield *channels[record.channel_id], record.log_time, record.data


def _from_sqlite(file: Path) -> Iterator[RawMessage]:
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA writable_schema = ON")  # lets SQLite open a file that is shorter than it says
        topics = {number: (name, kind) for number, name, kind in database.execute("SELECT id, name, type FROM topics")}
        # In the order of their rows, without the time index.
        for topic, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages NOT INDEXED"):
            yield *topics[topic], time_ns, data


def _from_ros1(file: Path) -> Iterator[RawMessage]:
    connections = {}
    with file.open("rb") as stream:
        if stream.read(len(_ROS1_MAGIC)) != _ROS1_MAGIC:
            raise ValueError("it is not a ROS 1 bag")
        for header, data in _ros1_records(stream):
            if header[b"op"] == _CONNECTION:
                connections[header[b"conn"]] = (
                    header[b"topic"].decode(),
                    _fields(data)[b"type"].decode().replace("/", "/msg/"),
                )
            elif header[b"op"] == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield *connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data


def _ros1_records(stream: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while (block := _sized(stream)) is not None:
        header = _fields(block)
        if header[b"op"] == _CHUNK and header[b"compression"] == b"none":
            stream.read(4)  # its length, which an unfinished chunk lacks; its records simply follow
        elif header[b"op"] == _CHUNK:
            decompress = bz2.decompress if header[b"compression"] == b"bz2" else lz4.frame.decompress
            yield from _ros1_records(io.BytesIO(decompress(_sized(stream) or b"")))
        else:
            yield header, _sized(stream) or b""


def _sized(stream: BinaryIO) -> bytes | None:
    if not (prefix := stream.read(4)):
        return None
    size = int.from_bytes(prefix, "little")
    if size > _LARGEST_RECORD or len(data := stream.read(size)) < size:
        raise EOFError("it ends in the middle of a record")
    return data


def _fields(block: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(block)
    return dict(field.partition(b"=")[::2] for field in iter(lambda: _sized(stream), None))
