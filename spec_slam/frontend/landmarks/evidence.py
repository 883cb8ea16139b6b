"""Keeps each landmark's record up to date."""

import numpy as np

from spec_slam.frontend.pose_estimate import PoseEstimate
from spec_slam.geometry.poses import Array
from spec_slam.solvers.residuals import squared_lengths
from spec_slam.uncertainty.trust import slide_px2

_RATE = 0.1  # of the running means
_EXPECTED_CHI2, _CONFLICT_CHI2 = 2.0, 12.0
_LONGEST_RECORD = 400


def note_sightings(evidence: Array, tracks: Array, estimate: PoseEstimate) -> None:
    """Counts each landmark's hits and misses."""
    good = estimate.rows[estimate.inliers]
    tracks["support"] = 0
    tracks["support"][good] = estimate.supports[estimate.inliers]
    missed = estimate.tried[tracks["support"][estimate.tried] == 0]
    tracks["misses_in_a_row"][missed] += 1
    tracks["misses_in_a_row"][good] = 0
    evidence["hits"][good] += 1
    evidence["misses"][missed] += 1
    # Old sightings fade, or a long-known landmark could never be culled once its object has gone.
    faded = estimate.tried[evidence["hits"][estimate.tried] + evidence["misses"][estimate.tried] > _LONGEST_RECORD]
    evidence["hits"][faded] /= 2
    evidence["misses"][faded] /= 2


def note_consistency(evidence: Array, estimate: PoseEstimate, pixel_sigma_px: float) -> None:
    """Raises a landmark's variance while its residuals exceed it, and lowers it while they do not."""
    seen = evidence[estimate.rows]
    variance_px2 = pixel_sigma_px**2 + slide_px2(seen)
    surprise = np.minimum(squared_lengths(estimate.solution.residuals), 50) / _EXPECTED_CHI2 - 1
    evidence["wander_px2"][estimate.rows] = np.clip(seen["wander_px2"] + _RATE * surprise * variance_px2, 0, 25)
    has_depth = estimate.weighted["inverse_depth_weight_m"] > 0
    conflict = estimate.solution.residuals[:, 2] ** 2 > _CONFLICT_CHI2
    evidence["depth_conflict"][estimate.rows] += _RATE * has_depth * (conflict - seen["depth_conflict"])


def note_view_dependence(evidence: Array, rows: Array, view_dependence: Array) -> None:
    known = evidence["view_dependence"]
    known[rows] += _RATE * (view_dependence - known[rows])
