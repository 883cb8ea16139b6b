"""The landmarks that the tracker holds, in the odom frame."""

import numpy as np

from spec_slam.core.geometry import Array
from spec_slam.core.messages import LANDMARK

_MAX_LANDMARKS = 8000
_NEW_SUPPORT = 0.3

# What the tracker remembers of a landmark from one frame to the next.
TRACK = np.dtype(
    [
        ("misses_in_a_row", "i4"),
        ("support", "f4"),  # how firmly it confirmed the last pose, from 0 to 1
    ]
)


class LocalMap:
    def __init__(self) -> None:
        self.landmarks = np.zeros(0, LANDMARK)
        self.tracks = np.zeros(0, TRACK)

    def add(self, landmarks: Array) -> None:
        """The oldest give way, which bounds the map while no back end answers."""
        tracks = np.zeros(len(landmarks), TRACK)
        tracks["support"] = _NEW_SUPPORT
        self.landmarks = _joined(self.landmarks, landmarks)[-_MAX_LANDMARKS:]
        self.tracks = _joined(self.tracks, tracks)[-_MAX_LANDMARKS:]

    def replace(self, landmarks: Array, keyframe_id: int) -> None:
        """Takes the back end's landmarks, and keeps those made since the keyframe that it answered."""
        tracks = np.zeros(len(landmarks), TRACK)
        _, theirs, ours = np.intersect1d(landmarks["id"], self.landmarks["id"], return_indices=True)
        landmarks["evidence"][theirs] = self.landmarks["evidence"][ours]
        tracks[theirs] = self.tracks[ours]
        # The back end has not yet seen a second view of the newest; the tracker has.
        unsure = _length(landmarks["spread_m"][theirs]) > np.maximum(2 * _length(self.landmarks["spread_m"][ours]), 0.1)
        for name in ("position_m", "spread_m", "axes_m"):
            landmarks[name][theirs[unsure]] = self.landmarks[name][ours[unsure]]
        younger = self.landmarks["id"] > keyframe_id
        self.landmarks = _joined(landmarks, self.landmarks[younger])
        self.tracks = _joined(tracks, self.tracks[younger])


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1))


def _joined(first: Array, second: Array) -> Array:
    """As raw bytes, because NumPy copies structured arrays field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)
