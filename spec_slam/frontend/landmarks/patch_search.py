"""Looks for landmarks in a view, where a pose says that they should be."""

from typing import NamedTuple

import numpy as np

from spec_slam.frontend.image.alignment import align
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel

_PROBE_DEVIATIONS = 0.01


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

    @property
    def variance_px2(self) -> Array:
        return self.covariance_px2[:, 0] + self.covariance_px2[:, 2]

    def successes(self) -> "Search":
        rows = np.flatnonzero(self.found)
        return Search(*(column.take(rows, axis=0) for column in self))


def search(prepared: PreparedFrame, landmarks: Array, rows: Array, T_camera_landmarks: Array) -> Search:
    probes, points, spread_m = _probes(landmarks, rows, T_camera_landmarks)
    guesses, warps, reach_px = _expected(prepared.project(probes, prepared.skew))
    return Search(
        *align(prepared.pyramid, landmarks["patch"][rows], warps, guesses, reach_px),
        guesses,
        reach_px,
        points,
        spread_m,
    )


@allocating_kernel
def _probes(landmarks: Array, rows: Array, pose: Array) -> tuple[Array, Array, Array]:
    """Four points for each: its centre, a patch pixel right, one down, and a little further along its spread."""
    probes, points, spread_m = np.empty((4 * len(rows), 3)), np.empty((len(rows), 3)), np.empty((len(rows), 3))
    for i in range(len(rows)):
        landmark = landmarks[rows[i]]
        for axis in range(3):
            turn = vector(pose[axis])
            points[i, axis] = probes[4 * i, axis] = centre = dot(turn, vector(landmark.position_m)) + pose[axis, 3]
            spread_m[i, axis] = dot(turn, vector(landmark.spread_m))
            probes[4 * i + 1, axis] = centre + dot(turn, vector(landmark.axes_m[0]))
            probes[4 * i + 2, axis] = centre + dot(turn, vector(landmark.axes_m[1]))
            probes[4 * i + 3, axis] = centre + _PROBE_DEVIATIONS * spread_m[i, axis]
    return probes, points, spread_m


@allocating_kernel
def _expected(pixels: Array) -> tuple[Array, Array, Array]:
    """From the probes' pixels: where each patch should be, how it is warped, and its reach."""
    count = len(pixels) // 4
    guesses, warps, reach_px = np.empty((count, 2)), np.empty((count, 2, 2)), np.empty((count, 2))
    for i in range(count):
        for axis in range(2):
            guesses[i, axis] = centre = pixels[4 * i, axis]
            warps[i, 0, axis], warps[i, 1, axis] = pixels[4 * i + 1, axis] - centre, pixels[4 * i + 2, axis] - centre
            reach = (pixels[4 * i + 3, axis] - centre) * 2 / _PROBE_DEVIATIONS
            reach_px[i, axis] = 0 if np.isnan(reach) else reach
    return guesses, warps, reach_px
