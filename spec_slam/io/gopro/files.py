"""What a GoPro's MP4 files hold besides pictures: their chapters, settings and telemetry."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av

from spec_slam.io.gopro.gpmf import Payload, Stream, parse

_CHAPTER = re.compile(r"(G[HXLP])(\d\d)(\d{4})|(GOPR)(\d{4})", re.IGNORECASE)
_LARGEST_SETTINGS = 1 << 20
_KEPT = ("GYRO", "ACCL", "SHUT", "SROT")


def chapters(path: Path) -> list[Path]:
    """The file and those that continue it: GX010042 goes on in GX020042, and an older GOPR0042 in GP010042."""
    files = [path]
    if name := _CHAPTER.fullmatch(path.stem):
        if name[1]:
            prefix, chapter, clip = name[1], int(name[2]), name[3]
        else:
            prefix, chapter, clip = "GP" if name[4].isupper() else "gp", 0, name[5]
        while (following := path.with_stem(f"{prefix}{chapter + len(files):02}{clip}")).exists():
            files.append(following)
    return files


def read_settings(path: Path) -> Stream:
    """From the box moov/udta/GPMF. Empty for other cameras' files."""
    with path.open("rb") as file:
        end = path.stat().st_size
        for name in (b"moov", b"udta", b"GPMF"):
            end = next((box_end for kind, box_end in _boxes(file, end) if kind == name), 0)
        data = file.read(min(max(end - file.tell(), 0), _LARGEST_SETTINGS))
    return {key: value for level in parse(data) for key, value in level.items()}


def read_payloads(path: Path, start_s: float) -> list[Payload]:
    with av.open(path) as container:
        tracks = [track for track in container.streams.data if "GoPro MET" in track.metadata.get("handler_name", "")]
        return [
            Payload(
                start_s + float(packet.pts * packet.time_base),
                float((packet.duration or 0) * packet.time_base),
                [stream for stream in parse(bytes(packet)) if any(key in stream for key in _KEPT)],
            )
            for packet in (container.demux(tracks[0]) if tracks else ())
            if packet.pts is not None and packet.time_base
        ]


def _boxes(file: BinaryIO, end: int) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and end, with the file at its content."""
    while (start := file.tell()) + 8 <= end:
        size, kind = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size
        if size < 8 or start + size > end:
            return
        yield kind, start + size
        file.seek(start + size)
