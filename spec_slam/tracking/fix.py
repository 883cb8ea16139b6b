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
_MIN_INLIER_SHARE = 0.4  # of the patches that were found
_INLIER_CHI2, _INLIER_PX = 16.0, 1.5
_MAX_SIGMA_M, _MAX_SIGMA_RAD = 0.05, 0.02
_BORDER_PX = 6
_RETRY_AFTER_MISSES = 4


@dataclass(frozen=True)
class Fix:
    solution: PoseSolution
    tried: Array
    """Rows of the local map that were looked for."""
    rows: Array
    """Those that were found. The arrays below run beside this one."""
    pixels: Array
    offsets_px: Array
    observations: Array
    """With the sensor's noise alone."""
    weighted: Array
    """As the solver saw them, with the landmarks' own uncertainty added."""
    inliers: Array

    @property
    def T_odom_camera(self) -> Array:
        return self.solution.T_world_camera


def find_fix(view: View, local_map: LocalMap, T_odom_guess: Array, skew_doubt: Array, budget: int, frame_index: int) -> Fix | None:
    """None unless enough landmarks agree on a well-determined pose."""
    camera, landmarks, T_camera_odom = view.camera, local_map.landmarks, invert(T_odom_guess)
    points = transform(T_camera_odom, landmarks["position_m"])
    projected = view.project(points)
    tried = _choose(local_map, np.flatnonzero(camera.contains(projected, _BORDER_PX)), budget, frame_index)
    axes = landmarks["axes_m"][tried].reshape(-1, 3) @ T_camera_odom[:3, :3].T
    warps = view.project(points[tried].repeat(2, 0) + axes).reshape(-1, 2, 2) - projected[tried, None]
    guesses = projected[tried] + local_map.tracks["offset_px"][tried]
    found, pixels, covariance_px2 = align(view.pyramid, landmarks["patch"], tried, warps, guesses)
    rows, pixels = tried[found], pixels[found]
    if len(rows) < MIN_INLIERS:
        return None

    observations = view.observe(pixels, covariance_px2[found], points[rows, 2])
    observations["id"] = landmarks["id"][rows]
    evidence, positions_m = landmarks["evidence"][rows], landmarks["position_m"][rows]
    noisy = weighted(observations, evidence, camera.focal_px)
    _add_range_uncertainty(noisy, points[rows], landmarks["spread_m"][rows] @ T_camera_odom[:3, :3].T)
    noisy["inverse_depth_weight_m"] *= sensor_depth_applies(evidence)
    solution = solve_pose(positions_m, noisy, T_odom_guess, view.phase(pixels), skew_doubt)

    skew_error = skew_doubt @ solution.skew_deviations
    view.skew = view.skew + skew_error
    straightened = nudged(points_at(observations["ray"], points[rows, 2]), skew_error, view.phase(pixels))
    observations["ray"] = noisy["ray"] = straightened[:, :2] / straightened[:, 2:]
    offsets_px = pixels - view.project(transform(invert(solution.T_world_camera), positions_m))
    inliers = (ray_chi2(solution.residuals) < _INLIER_CHI2) | (np.hypot(*offsets_px.T) < _INLIER_PX)
    inliers &= np.isfinite(offsets_px[:, 0])
    variance = solution.covariance.diagonal()
    determined = variance[:3].sum() < _MAX_SIGMA_RAD**2 and variance[3:].sum() < _MAX_SIGMA_M**2
    if not determined or inliers.sum() < max(MIN_INLIERS, _MIN_INLIER_SHARE * len(rows)):
        return None
    return Fix(solution, tried, rows, pixels, offsets_px, observations, noisy, inliers)


def _choose(local_map: LocalMap, visible: Array, budget: int, frame_index: int) -> Array:
    """Landmarks that keep failing may only be hidden, so they take turns instead of being dropped."""
    tracks = local_map.tracks[visible]
    due = (tracks["misses_in_a_row"] < _RETRY_AFTER_MISSES) | ((visible + frame_index) % _RETRY_AFTER_MISSES == 0)
    rows = visible[due]
    if len(rows) <= budget:
        return rows
    evidence = local_map.landmarks["evidence"][rows]
    reliability = (evidence["hits"] + 1) / (evidence["hits"] + evidence["misses"] + 4)
    return np.sort(rows[np.argsort(-reliability * trust(slide_px2(evidence)), kind="stable")[:budget]])


def _add_range_uncertainty(observations: Array, points: Array, spread_m: Array) -> None:
    """A landmark whose range is unsure says little along its epipolar line, and as much as ever across it."""
    inverse_depth = 1 / points[:, 2]
    x, y = ((spread_m[:, :2] - observations["ray"] * spread_m[:, 2:]) * inverse_depth[:, None]).T
    observations["ray_covariance"] += np.column_stack([x * x, x * y, y * y])
    weight = observations["inverse_depth_weight_m"]
    weight /= np.hypot(1, weight * spread_m[:, 2] * inverse_depth**2)
