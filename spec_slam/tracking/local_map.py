"""The landmarks that the tracker holds, in the odom frame."""

import numpy as np

from spec_slam.core.geometry import Array
from spec_slam.core.messages import LANDMARK

_MAX_LANDMARKS = 8000

# What the tracker remembers of a landmark from one frame to the next.
TRACK = np.dtype(
    [
        ("offset_px", "f4", 2),  # where it was last found, from where it was projected
        ("misses_in_a_row", "i4"),
        ("tracked", "?"),
    ]
)


class LocalMap:
    def __init__(self) -> None:
        self.landmarks = np.zeros(0, LANDMARK)
        self.tracks = np.zeros(0, TRACK)

    def add(self, landmarks: Array) -> None:
        """The oldest give way, which bounds the map while no back end answers."""
        tracks = np.zeros(len(landmarks), TRACK)
        tracks["tracked"] = True
        self.landmarks = _joined(self.landmarks, landmarks)[-_MAX_LANDMARKS:]
        self.tracks = _joined(self.tracks, tracks)[-_MAX_LANDMARKS:]

    def replace(self, landmarks: Array, keyframe_id: int) -> None:
        """Takes the back end's landmarks, and keeps those made since the keyframe that it answered."""
        tracks = np.zeros(len(landmarks), TRACK)
        _, theirs, ours = np.intersect1d(landmarks["id"], self.landmarks["id"], return_indices=True)
        landmarks["evidence"][theirs] = self.landmarks["evidence"][ours]
        tracks[theirs] = self.tracks[ours]
        younger = self.landmarks["id"] > keyframe_id
        self.landmarks = _joined(landmarks, self.landmarks[younger])
        self.tracks = _joined(tracks, self.tracks[younger])


def _joined(first: Array, second: Array) -> Array:
    """As raw bytes, because NumPy copies structured arrays field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)
