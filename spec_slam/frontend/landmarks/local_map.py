"""The landmarks that the tracker holds, in the odom frame."""

import numpy as np

from spec_slam.frontend.landmarks import evidence
from spec_slam.frontend.landmarks.depth_filter import update_depth_filters
from spec_slam.frontend.pose_estimate import PoseEstimate
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.types.messages import LANDMARK, PLACEMENT, MapUpdate, move_landmarks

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

    def move(self, T_new_old: Array) -> None:
        move_landmarks(self.landmarks, T_new_old)

    def note_frame(self, estimate: PoseEstimate, focal_px: float) -> None:
        rows, seen = estimate.rows[estimate.inliers], estimate.observations[estimate.inliers]
        update_depth_filters(self.landmarks, rows, seen, estimate.T_odom_camera, focal_px)
        evidence.note_sightings(self.landmarks["evidence"], self.tracks, estimate)

    def note_consistency(self, estimate: PoseEstimate, pixel_sigma_px: float) -> None:
        evidence.note_consistency(self.landmarks["evidence"], estimate, pixel_sigma_px)

    def note_view_dependence(self, rows: Array, view_dependence: Array) -> None:
        evidence.note_view_dependence(self.landmarks["evidence"], rows, view_dependence)

    def absorb(self, update: MapUpdate, T_map_odom: Array, next_id: int) -> None:
        """Takes the back end's landmarks, and keeps those made since the keyframe that it answered."""
        ids = self.landmarks["id"]
        # One that an earlier update brought meanwhile has only to be moved.
        arrived = np.isin(update.added["id"], ids)
        held = _joined(update.held, update.added[list(PLACEMENT.names or ())][arrived].astype(PLACEMENT))
        added = update.added.compress(~arrived)
        for landmarks in (held, added):
            move_landmarks(landmarks, scaled(invert(T_map_odom), 1 / update.scale), 1 / update.scale)
        _, theirs, ours = np.intersect1d(held["id"], ids, return_indices=True)
        # The back end has not yet seen a second view of the newest; the tracker has.
        sure = _length(held["spread_m"][theirs]) < np.maximum(1.3 * _length(self.landmarks["spread_m"][ours]), 0.1)
        for name in ("position_m", "spread_m", "axes_m"):
            self.landmarks[name][ours[sure]] = held[name][theirs[sure]]
        kept = ((ids > update.keyframe_id) & (ids < next_id)) | np.isin(ids, held["id"])
        self.landmarks = _joined(added, self.landmarks.compress(kept))
        self.tracks = _joined(np.zeros(len(added), TRACK), self.tracks[kept])


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1))


def _joined(first: Array, second: Array) -> Array:
    """As raw bytes, because NumPy copies structured arrays field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)
