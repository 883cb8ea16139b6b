"""Looks for landmarks in a view, where a pose says that they should be."""

from typing import NamedTuple

import numpy as np

from spec_slam.core.geometry import Array, transform
from spec_slam.tracking.alignment import align
from spec_slam.tracking.view import View


class Search(NamedTuple):
    """One row for each landmark that was looked for."""

    found: Array
    pixels: Array
    covariance_px2: Array
    guesses: Array
    reach_px: Array
    """How far two deviations of its range would move it."""
    points: Array
    spread_m: Array
    """Like `points`, in the camera frame."""

    def successes(self) -> "Search":
        rows = np.flatnonzero(self.found)
        return Search(*(column.take(rows, axis=0) for column in self))


def search(view: View, landmarks: Array, rows: Array, T_camera_landmarks: Array) -> Search:
    steps = np.zeros((len(rows), 4, 3))
    steps[:, 1:3], steps[:, 3] = landmarks["axes_m"][rows], 0.01 * landmarks["spread_m"][rows]
    around = transform(T_camera_landmarks, (steps + landmarks["position_m"][rows, None]).reshape(-1, 3))
    pixels = view.project(around, view.skew).reshape(-1, 4, 2)
    guesses, shifts = pixels[:, 0].copy(), pixels[:, 1:] - pixels[:, :1]
    reach_px = 200 * np.where(np.isnan(shifts[:, 2]), 0, shifts[:, 2])
    alignment = align(view.pyramid, landmarks["patch"], rows, shifts[:, :2].copy(), guesses, reach_px)
    return Search(*alignment, guesses, reach_px, around[::4], 100 * (around[3::4] - around[::4]))
