"""A frame's pose against the local map: choose landmarks, align their patches, solve."""

from dataclasses import dataclass

import numpy as np

from spec_slam.core.camera import points_at
from spec_slam.core.geometry import Array, invert, nudged, transform
from spec_slam.core.pose_solver import PoseSolution, solve_pose
from spec_slam.core.residuals import ray_chi2
from spec_slam.core.trust import sensor_depth_applies, slide_px2, trust, weighted
from spec_slam.tracking.alignment import align
from spec_slam.tracking.local_map import LocalMap
from spec_slam.tracking.view import View

MIN_INLIERS = 12
_INLIER_CHI2, _INLIER_PX = 16.0, 1.5
_HALF_SUPPORT_PX2 = 2.0
_MIN_SUPPORT, _MIN_CONFIRMED, _WELL_CONFIRMED = 10.0, 0.15, 0.5
_MAX_SIGMA_M, _MAX_SIGMA_RAD = 0.05, 0.02
_SETTLED_PX = 1.5
_OVERCONFIDENCE = 5.0
_BORDER_PX = 6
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
        return determined and self.support > max(_MIN_SUPPORT, _MIN_CONFIRMED * self.expected_support)

    @property
    def is_strong(self) -> bool:
        return self.is_credible and self.support > _WELL_CONFIRMED * self.expected_support

    @property
    def is_settled(self) -> bool:
        """False when the guess was so far off that a second look would find more."""
        return self.guess_error_px < _SETTLED_PX


def find_fix(
    view: View, local_map: LocalMap, T_odom_guess: Array, skew_doubt: Array, budget: int, turn: int
) -> Fix | None:
    landmarks, T_camera_odom = local_map.landmarks, invert(T_odom_guess)
    points = transform(T_camera_odom, landmarks["position_m"])
    tried = _choose(
        local_map, np.flatnonzero(view.camera.contains(view.camera.project(points), _BORDER_PX)), budget, turn
    )
    points, spread_m = points[tried], landmarks["spread_m"][tried] @ T_camera_odom[:3, :3].T
    guesses = view.project(points)
    axes = landmarks["axes_m"][tried].reshape(-1, 3) @ T_camera_odom[:3, :3].T
    warps = view.project(points.repeat(2, 0) + axes).reshape(-1, 2, 2) - guesses[:, None]
    ray_spread = (spread_m[:, :2] - points[:, :2] * spread_m[:, 2:] / points[:, 2:]) / points[:, 2:]
    reach_px = 2 * view.camera.focal_px * ray_spread
    found, pixels, covariance_px2 = align(view.pyramid, landmarks["patch"], tried, warps, guesses, reach_px)
    if found.sum() < MIN_INLIERS:
        return None

    rows, pixels, covariance_px2, depth_m = tried[found], pixels[found], covariance_px2[found], points[found, 2]
    observations = view.observe(pixels, covariance_px2, depth_m)
    observations["id"] = landmarks["id"][rows]
    evidence, positions_m = landmarks["evidence"][rows], landmarks["position_m"][rows]
    noisy = weighted(observations, evidence, view.camera.focal_px)
    _add_range_uncertainty(noisy, ray_spread[found], spread_m[found, 2] / depth_m**2)
    noisy["inverse_depth_weight_m"] *= sensor_depth_applies(evidence)
    solution = solve_pose(positions_m, noisy, T_odom_guess, view.phase(pixels), skew_doubt)

    skew_error = skew_doubt @ solution.skew_deviations
    straightened = nudged(points_at(observations["ray"], depth_m), skew_error, view.phase(pixels))
    observations["ray"] = noisy["ray"] = straightened[:, :2] / straightened[:, 2:]
    solved = transform(invert(solution.T_world_camera), positions_m)
    error_px2 = ((solved[:, :2] / solved[:, 2:] - observations["ray"]) ** 2).sum(1) * view.camera.focal_px**2
    inliers = (ray_chi2(solution.residuals) < _INLIER_CHI2) | (error_px2 < _INLIER_PX**2)
    supports = inliers / (1 + (error_px2 + covariance_px2[:, 0] + covariance_px2[:, 2]) / _HALF_SUPPORT_PX2)
    expected, guess_error_px = (
        float(local_map.tracks["support"][tried].sum()),
        float(
            np.average(
                np.hypot(*(pixels - guesses[found]).T), weights=1e-9 + supports * (np.hypot(*reach_px[found].T) < 2)
            )
        ),
    )
    return Fix(
        solution,
        view.skew + skew_error,
        tried,
        expected,
        guess_error_px,
        rows,
        pixels,
        observations,
        noisy,
        inliers,
        supports,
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


def _add_range_uncertainty(observations: Array, ray_spread: Array, inverse_depth_spread: Array) -> None:
    """A landmark whose range is unsure says little along its epipolar line, and as much as ever across it."""
    x, y = ray_spread.T
    observations["ray_covariance"] += np.column_stack([x * x, x * y, y * y])
    weight = observations["inverse_depth_weight_m"]
    weight /= np.hypot(1, weight * inverse_depth_spread)
