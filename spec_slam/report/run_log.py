"""The per-frame log of a run, from which its trajectories and its report are made."""

import numpy as np

from spec_slam.frontend.result import State
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.types.messages import FrameNote, FramePose
from spec_slam.types.table import Table
from spec_slam.types.trajectory import PoseLog

_ROW = np.dtype(
    [
        ("stamp_ns", "i8"),
        ("state", "S12"),
        ("inliers", "i4"),
        ("glare_share", "f4"),
        ("latency_ms", "f4"),
        ("trouble", "S12"),
    ]
)


class RunLog:
    def __init__(self) -> None:
        self.poses, self.frames = PoseLog(), Table(_ROW)
        self.recovered = PoseLog()
        """Poses that were found only by going back."""
        self.camera: Camera | None = None
        """The lens, if the run has found or refined it."""
        self.main_submap = -1
        """As last known live."""
        self.overlays: dict[int, bytes] = {}
        """JPEG files, by the number of their frame."""

    def add(self, note: FrameNote) -> None:
        if len(note.overlay_jpeg):
            self.overlays[len(self.frames)] = note.overlay_jpeg.tobytes()
        self.frames.append(1, **vars(note))

    def add_pose(self, pose: FramePose, state: str) -> None:
        self.poses.add(pose)
        if state == State.TRACKING:
            self.main_submap = pose.submap

    def seconds(self) -> Array:
        """Of each frame, since the first. A long gap or a step back is shortened."""
        stamps_ns = self.frames["stamp_ns"]
        return np.cumsum(np.clip(np.diff(stamps_ns, prepend=stamps_ns[:1]) * 1e-9, 0, 60))

    def count(self, state: str) -> int:
        return int((self.frames["state"] == state.encode()).sum())
