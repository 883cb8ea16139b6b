"""A frame's pose against the local map: choose landmarks, align their patches, solve."""

from dataclasses import dataclass

import numpy as np

from spec_slam.core.camera import points_at
from spec_slam.core.geometry import Array, invert, nudged, transform
from spec_slam.core.pose_solver import PoseSolution
from spec_slam.core.residuals import ray_chi2
from spec_slam.core.trust import sensor_depth_applies, slide_px2, trust, weighted
from spec_slam.tracking.depth import no_planes
from spec_slam.tracking.local_map import LocalMap
from spec_slam.tracking.search import search
from spec_slam.tracking.seniority import is_proven, solve_by_seniority
from spec_slam.tracking.view import View

MIN_INLIERS = 12
_INLIER_CHI2, _INLIER_PX = 16.0, 1.5
_HALF_SUPPORT_PX2 = 2.0
_MIN_SUPPORT, _MIN_CONFIRMED, _WELL_CONFIRMED = 10.0, 0.15, 0.5
_MAX_SIGMA_M, _MAX_SIGMA_RAD = 0.05, 0.02
_SETTLED_PX = 2.5
_OVERCONFIDENCE = 5.0
_BORDER_PX = 6
_SHARED_DOUBT = 30.0
_RETRY_AFTER_MISSES = 4


@dataclass(frozen=True)
class Fix:
    solution: PoseSolution
    skew: Array
    tried: Array
    """Rows of the local map that were looked for."""
    expected_support: float
    """What those gave in the last frame."""
    guess_error_px: float
    rows: Array
    """Those that were found. The arrays below run beside this one."""
    pixels: Array
    observations: Array
    """With the sensor's noise alone."""
    weighted: Array
    """As the solver saw them, with the landmarks' own uncertainty added."""
    inliers: Array
    supports: Array
    """From 0 to 1. A patch on an edge or a gradient fits almost anywhere, so finding it confirms little."""
    proven_support: float

    @property
    def T_odom_camera(self) -> Array:
        return self.solution.T_world_camera

    def covariance(self, trust: float) -> Array:
        """The solver takes landmarks as exact and errors as independent. Neither is so, least of all under glare."""
        return (_OVERCONFIDENCE / max(trust, 0.05)) ** 2 * self.solution.covariance

    @property
    def support(self) -> float:
        return float(self.supports.sum())

    @property
    def is_credible(self) -> bool:
        variance = self.solution.covariance.diagonal()
        determined = variance[:3].sum() < _MAX_SIGMA_RAD**2 and variance[3:].sum() < _MAX_SIGMA_M**2
        return (
            determined and self.support > _MIN_SUPPORT and self.proven_support >= _MIN_CONFIRMED * self.expected_support
        )

    @property
    def is_strong(self) -> bool:
        return self.is_credible and self.proven_support > _WELL_CONFIRMED * self.expected_support

    @property
    def is_settled(self) -> bool:
        """False when the guess was so far off that a second look would find more."""
        return self.guess_error_px < _SETTLED_PX


def find_fix(
    view: View, local_map: LocalMap, T_odom_guess: Array, skew_doubt: Array, budget: int, turn: int
) -> Fix | None:
    landmarks, T_camera_odom = local_map.landmarks, invert(T_odom_guess)
    points = transform(T_camera_odom, landmarks["position_m"])
    visible = np.flatnonzero(view.camera.contains(view.camera.project(points), _BORDER_PX))
    tried = _choose(local_map, visible, budget, turn)
    seen = search(view, landmarks, tried, T_camera_odom)
    rows, seen = tried[seen.found], seen.successes()
    if len(rows) < MIN_INLIERS:
        return None

    planes = None if view.depth.every_frame else no_planes(len(rows))
    observations = view.observe(seen.pixels, seen.covariance_px2, seen.points[:, 2], planes)
    observations["id"], evidence = landmarks["id"][rows], landmarks["evidence"][rows]
    noisy = weighted(observations, evidence, view.camera.focal_px)
    _add_range_uncertainty(noisy, seen.points, seen.spread_m)
    noisy["inverse_depth_weight_m"] *= sensor_depth_applies(evidence)
    positions_m, phase, proven = landmarks["position_m"][rows], view.phase(seen.pixels), is_proven(evidence)
    solution = solve_by_seniority(positions_m, noisy, proven, T_odom_guess, phase, skew_doubt)
    pixels, covariance_px2, points = seen.pixels, seen.covariance_px2, seen.points

    skew_error = skew_doubt @ solution.skew_deviations
    straightened = nudged(points_at(observations["ray"], points[:, 2]), skew_error, phase)
    observations["ray"] = noisy["ray"] = straightened[:, :2] / straightened[:, 2:]
    skew, solved = view.skew + skew_error, transform(invert(solution.T_world_camera), positions_m)
    error_px2 = np.fmin(((view.camera.project(nudged(solved, skew, -phase)) - pixels) ** 2).sum(1), 1e6)
    inliers = (ray_chi2(solution.residuals) < _INLIER_CHI2) | (error_px2 < _INLIER_PX**2)
    supports = inliers / (1 + (error_px2 + covariance_px2[:, 0] + covariance_px2[:, 2]) / _HALF_SUPPORT_PX2)
    expected, telling = (
        float(local_map.tracks["support"][tried] @ is_proven(landmarks["evidence"][tried])),
        supports * (np.hypot(*seen.reach_px.T) < 2),
    )
    guess_error_px = float(np.hypot(*(pixels - seen.guesses).T) @ telling / (telling.sum() + 1e-9))
    return Fix(
        solution,
        skew,
        tried,
        expected,
        guess_error_px,
        rows,
        pixels,
        observations,
        noisy,
        inliers,
        supports,
        float(supports @ proven),
    )


def _choose(local_map: LocalMap, visible: Array, budget: int, turn: int) -> Array:
    """Landmarks that keep failing may only be hidden, so they take turns instead of being dropped."""
    misses = local_map.tracks["misses_in_a_row"][visible]
    rows = visible[(misses < _RETRY_AFTER_MISSES) | ((visible + turn) % _RETRY_AFTER_MISSES == 0)]
    if len(rows) <= budget:
        return rows
    evidence = local_map.landmarks["evidence"][rows]
    reliability = (evidence["hits"] + 1) / (evidence["hits"] + evidence["misses"] + 2)
    merit = (reliability + local_map.tracks["support"][rows]) * trust(slide_px2(evidence))
    return np.sort(rows[np.argsort(-merit, kind="stable")[:budget]])


def _add_range_uncertainty(observations: Array, points: Array, spread_m: Array) -> None:
    """A landmark whose range is unsure says little along its epipolar line, and as much as ever across it.

    Guessed ranges err alike, so they count for less still: many of them must not outvote a few measured ones.
    """
    spread_m = spread_m * (1 + _SHARED_DOUBT * np.abs(spread_m[:, 2:] / points[:, 2:]))
    x, y = ((spread_m[:, :2] - points[:, :2] * spread_m[:, 2:] / points[:, 2:]) / points[:, 2:]).T
    observations["ray_covariance"] += np.column_stack([x * x, x * y, y * y])
    weight = observations["inverse_depth_weight_m"]
    weight /= np.hypot(1, weight * spread_m[:, 2] / points[:, 2] ** 2)
