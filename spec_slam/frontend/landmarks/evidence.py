"""Keeps each landmark's record up to date."""

import numpy as np

from spec_slam.frontend.image.prepared_frame import View
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.pose_estimate import Fix
from spec_slam.geometry.poses import Array
from spec_slam.solvers.residuals import ray_chi2
from spec_slam.uncertainty.trust import slide_px2

_WANDER_RATE, _DEPTH_RATE, _NETWORK_RATE = 0.1, 0.1, 0.3
_EXPECTED_CHI2, _CONFLICT_CHI2 = 2.0, 12.0
_LONGEST_RECORD = 400


def note_sightings(local_map: LocalMap, fix: Fix) -> None:
    """Which landmarks were found, and where. This is bookkeeping, and weights nothing."""
    tracks, evidence, good = local_map.tracks, local_map.landmarks["evidence"], fix.rows[fix.inliers]
    tracks["support"] = 0
    tracks["support"][good] = fix.supports[fix.inliers]
    missed = fix.tried[tracks["support"][fix.tried] == 0]
    tracks["misses_in_a_row"][missed] += 1
    tracks["misses_in_a_row"][good] = 0
    evidence["hits"][good] += 1
    evidence["misses"][missed] += 1
    # Old sightings fade, or a long-known landmark could never be culled once its object has gone.
    faded = fix.tried[evidence["hits"][fix.tried] + evidence["misses"][fix.tried] > _LONGEST_RECORD]
    evidence["hits"][faded] /= 2
    evidence["misses"][faded] /= 2


def note_consistency(local_map: LocalMap, fix: Fix, view: View) -> None:
    """A landmark that errs by more than its noise has that noise raised, until the two agree."""
    evidence = local_map.landmarks["evidence"]
    seen = evidence[fix.rows]
    variance_px2 = view.noise.pixel_sigma_px**2 + slide_px2(seen)
    surprise = np.minimum(ray_chi2(fix.solution.residuals), 50) / _EXPECTED_CHI2 - 1
    evidence["wander_px2"][fix.rows] = np.clip(seen["wander_px2"] + _WANDER_RATE * surprise * variance_px2, 0, 25)
    has_depth = fix.weighted["inverse_depth_weight_m"] > 0
    conflict = fix.solution.residuals[:, 2] ** 2 > _CONFLICT_CHI2
    evidence["depth_conflict"][fix.rows] += _DEPTH_RATE * has_depth * (conflict - seen["depth_conflict"])


def note_view_dependence(local_map: LocalMap, rows: Array, view_dependence: Array) -> None:
    known = local_map.landmarks["evidence"]["view_dependence"]
    known[rows] += _NETWORK_RATE * (view_dependence - known[rows])
