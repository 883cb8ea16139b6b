"""Keyframes, landmarks and the observations between them. Inside the back end, each is known by its row."""

from itertools import repeat

import numpy as np

from spec_slam.backend.table import Table
from spec_slam.core.geometry import Array, invert
from spec_slam.core.messages import KEYFRAME_POSE, LANDMARK, OBSERVATION, Keyframe, move_landmarks

_MIN_SHARED = 10  # a few may be chance fits
_STORED_LANDMARK = np.dtype([*LANDMARK.descr, ("host", "i4"), ("alive", "?")])
_STORED_OBSERVATION = np.dtype([("keyframe", "i4"), ("landmark", "i4"), ("measured", OBSERVATION)])


class Map:
    def __init__(self) -> None:
        self.keyframes = Table(KEYFRAME_POSE)
        self.landmarks = Table(_STORED_LANDMARK)
        self.observations = Table(_STORED_OBSERVATION)
        self.links: list[dict[int, int]] = []
        """For each keyframe, its best-connected neighbours and how many landmarks they share."""
        self.focal_px = 1.0
        self._landmark_rows: dict[int, int] = {}

    def insert(self, keyframe: Keyframe) -> int:
        """A keyframe continues the one before it; one from a new segment starts a sub-map."""
        row, self.focal_px = len(self.keyframes), keyframe.focal_px
        continues = row > 0 and self.keyframes["segment"][-1] == keyframe.segment
        T_map_camera = self.T_map_odom(row - 1) @ keyframe.T_odom_camera if continues else keyframe.T_odom_camera
        self.keyframes.append(
            1,
            id=keyframe.id,
            segment=keyframe.segment,
            submap=self.keyframes["submap"][-1] if continues else row,
            stamp_ns=keyframe.stamp_ns,
            T_map_camera=T_map_camera,
            T_odom_camera=keyframe.T_odom_camera,
        )
        self.links.append({})
        new = keyframe.new_landmarks.copy()
        move_landmarks(new, T_map_camera)
        rows = self.landmarks.append(
            len(new), host=row, alive=True, **{name: new[name] for name in LANDMARK.names or ()}
        )
        self._landmark_rows.update(zip(new["id"].tolist(), rows.tolist(), strict=True))
        rows, known = self._rows_of(keyframe.records["id"])
        self.landmarks["evidence"][rows] = keyframe.records["evidence"][known]
        rows, known = self._rows_of(keyframe.observations["id"])
        self.observe(row, rows, keyframe.observations[known])
        return row

    def observe(self, keyframe: int, landmarks: Array, measured: Array) -> None:
        self.observations.append(len(landmarks), keyframe=keyframe, landmark=landmarks, measured=measured)

    def link(self, first: int, second: int, shared: int) -> None:
        self.links[first][second] = self.links[second][first] = shared

    def remove_landmarks(self, rows: Array) -> None:
        self.landmarks["alive"][rows] = False
        for landmark_id in self.landmarks["id"][rows].tolist():
            self._landmark_rows.pop(landmark_id, None)

    def T_map_odom(self, keyframe: int) -> Array:
        return np.asarray(self.keyframes["T_map_camera"][keyframe] @ invert(self.keyframes["T_odom_camera"][keyframe]))

    def main_submap(self) -> int:
        return int(np.bincount(self.keyframes["submap"]).argmax())

    def observations_from(self, keyframes: Array) -> Array:
        """Of living landmarks."""
        rows = _rows_with(self.observations["keyframe"], keyframes, len(self.keyframes))
        return np.asarray(rows[self.landmarks["alive"][self.observations["landmark"][rows]]])

    def observations_of(self, landmarks: Array) -> Array:
        return _rows_with(self.observations["landmark"], landmarks, len(self.landmarks))

    def landmarks_seen_by(self, keyframes: Array) -> Array:
        return np.unique(self.observations["landmark"][self.observations_from(keyframes)])

    def covisible(self, keyframe: int) -> tuple[Array, Array]:
        """The keyframes that share landmarks with this one, itself included, most shared first; and how many."""
        rows = self.observations_of(self.landmarks_seen_by(np.array([keyframe])))
        keyframes, shared = np.unique(self.observations["keyframe"][rows], return_counts=True)
        order = np.lexsort((-keyframes, -shared))
        order = order[(shared[order] >= _MIN_SHARED) | (keyframes[order] == keyframe)]
        return keyframes[order], shared[order]

    def move_keyframes(self, keyframes: Array, T_map_camera: Array) -> None:
        """Landmarks go with the keyframes that first saw them."""
        motion = np.tile(np.eye(4), (len(self.keyframes), 1, 1))
        motion[keyframes] = T_map_camera @ np.linalg.inv(self.keyframes["T_map_camera"][keyframes])
        self.keyframes["T_map_camera"][keyframes] = T_map_camera
        rows = _rows_with(self.landmarks["host"], keyframes, len(self.keyframes))
        motion = motion[self.landmarks["host"][rows]]
        for name in ("position_m", "spread_m", "axes_m"):
            self.landmarks[name][rows] = np.einsum("nij,n...j->n...i", motion[:, :3, :3], self.landmarks[name][rows])
        self.landmarks["position_m"][rows] += motion[:, :3, 3]

    def _rows_of(self, ids: Array) -> tuple[Array, Array]:
        """The rows of the ids that are still in the map, and which ids those are."""
        rows = np.fromiter(map(self._landmark_rows.get, ids.tolist(), repeat(-1)), np.int64, len(ids))
        return rows[rows >= 0], rows >= 0


def _rows_with(column: Array, wanted: Array, limit: int) -> Array:
    chosen = np.zeros(limit, bool)
    chosen[wanted] = True
    return np.flatnonzero(chosen.take(column))
