"""The per-frame log of a run, from which its trajectories and its report are made."""

import numpy as np

from spec_slam.types.messages import FrameNote
from spec_slam.types.table import Table
from spec_slam.types.trajectory import PoseLog

_ROW = np.dtype([("stamp_ns", "i8"), ("state", "S12"), ("inliers", "i4"), ("glare_share", "f4"), ("latency_ms", "f4")])


class RunLog:
    def __init__(self) -> None:
        self.poses, self.frames = PoseLog(), Table(_ROW)
        self.overlays: dict[int, bytes] = {}
        """JPEG files, by the number of their frame."""

    def add(self, note: FrameNote) -> None:
        if len(note.overlay_jpeg):
            self.overlays[len(self.frames)] = note.overlay_jpeg.tobytes()
        self.frames.append(1, **vars(note))

    def count(self, state: str) -> int:
        return int((self.frames["state"] == state.encode()).sum())
