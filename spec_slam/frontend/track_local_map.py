"""Tracks the local map from a guessed pose: selects landmarks, aligns their patches and solves the pose."""

import numpy as np

from spec_slam.frontend.image.depth import no_planes
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.landmark_maturity import borne_out, is_mature, solve_mature_first
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.landmarks.patch_search import Search, search
from spec_slam.frontend.pose_estimate import MIN_INLIERS, PoseEstimate
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array, invert, retract_points, transform
from spec_slam.runtime.jit import kernel
from spec_slam.solvers.residuals import squared_lengths
from spec_slam.uncertainty.trust import sensor_depth_applies, slide_px2, trust, weighted

_INLIER_CHI2, _INLIER_PX = 16.0, 1.5
_HALF_SUPPORT_PX2 = 2.0
_BORDER_PX = 6
_CORRELATED_RANGE_GAIN = 30.0
_RETRY_AFTER_MISSES = 4


def track_local_map(
    prepared: PreparedFrame,
    local_map: LocalMap,
    T_odom_guess: Array,
    skew_sigma: Array,
    budget: int,
    turn: int,
    T_odom_wheels: Array | None,
) -> PoseEstimate | None:
    landmarks, T_camera_odom = local_map.landmarks, invert(T_odom_guess)
    tried = _choose(prepared, local_map, T_camera_odom, budget, turn)
    seen = search(prepared, landmarks, tried, T_camera_odom)
    rows, seen = tried[seen.found], seen.successes()
    if len(rows) < MIN_INLIERS:
        return None

    evidence, positions_m, phase = (
        landmarks["evidence"][rows],
        landmarks["position_m"][rows],
        prepared.phase(seen.pixels),
    )
    observations, noisy = _weigh(prepared, seen, landmarks["id"][rows], evidence)
    mature = is_mature(evidence)
    first = mature if T_odom_wheels is None else borne_out(positions_m, noisy, mature, T_odom_wheels)
    solution = solve_mature_first(positions_m, noisy, first, T_odom_guess, phase, skew_sigma)

    skew_error = skew_sigma @ solution.skew_deviations
    straightened = retract_points(points_at(observations["ray"], seen.points[:, 2]), skew_error, phase)
    observations["ray"] = noisy["ray"] = straightened[:, :2] / straightened[:, 2:]
    skew, points = prepared.skew + skew_error, transform(invert(solution.T_world_camera), positions_m)
    inliers, supports = _judge(seen, prepared.camera.project(retract_points(points, skew, -phase)), solution.residuals)
    return PoseEstimate(
        solution=solution,
        skew=skew,
        tried=tried,
        expected_support=float(local_map.tracks["support"][tried] @ is_mature(landmarks["evidence"][tried])),
        guess_error_px=float(np.sqrt(squared_lengths(seen.pixels - seen.guesses)) @ supports / (supports.sum() + 1e-9)),
        rows=rows,
        pixels=seen.pixels,
        points=points,
        observations=observations,
        weighted=noisy,
        mature=mature,
        inliers=inliers,
        supports=supports,
    )


def _choose(prepared: PreparedFrame, local_map: LocalMap, T_camera_odom: Array, budget: int, turn: int) -> Array:
    """Landmarks that keep failing may only be occluded, so they are retried in rotation instead of dropped."""
    pixels = prepared.camera.project(transform(T_camera_odom, local_map.landmarks["position_m"]))
    visible = np.flatnonzero(prepared.camera.contains(pixels, _BORDER_PX))
    misses = local_map.tracks["misses_in_a_row"][visible]
    rows = visible[(misses < _RETRY_AFTER_MISSES) | ((visible + turn) % _RETRY_AFTER_MISSES == 0)]
    if len(rows) <= budget:
        return rows
    evidence = local_map.landmarks["evidence"][rows]
    reliability = (evidence["hits"] + 1) / (evidence["hits"] + evidence["misses"] + 2)
    score = (reliability + local_map.tracks["support"][rows]) * trust(slide_px2(evidence))
    return np.sort(rows[np.argsort(-score, kind="stable")[:budget]])


def _weigh(prepared: PreparedFrame, seen: Search, ids: Array, evidence: Array) -> tuple[Array, Array]:
    """The observations with the sensor's noise, and with their landmarks' uncertainty too."""
    planes = None if prepared.depth.every_frame else no_planes(len(ids))
    observations = prepared.observe(seen.pixels, seen.covariance_px2, seen.points[:, 2], planes)
    observations["id"] = ids
    noisy = weighted(observations, evidence, prepared.camera.focal_px)
    _add_range_uncertainty(noisy, seen.points, seen.spread_m)
    noisy["inverse_depth_weight_m"] *= sensor_depth_applies(evidence)
    return observations, noisy


@kernel
def _add_range_uncertainty(observations: Array, points: Array, spread_m: Array) -> None:
    """Adds each landmark's range variance along its epipolar line.

    The errors of guessed ranges are correlated, so they are inflated further. Otherwise many guessed ranges would
    outweigh a few measured ones.
    """
    for i in range(len(points)):
        seen, z, outward = observations[i], points[i, 2], spread_m[i, 2] / points[i, 2]
        sigma = (1 + _CORRELATED_RANGE_GAIN * abs(outward)) / z
        x, y = sigma * (spread_m[i, 0] - points[i, 0] * outward), sigma * (spread_m[i, 1] - points[i, 1] * outward)
        seen.ray_covariance[0] += x * x
        seen.ray_covariance[1] += x * y
        seen.ray_covariance[2] += y * y
        seen.inverse_depth_weight_m /= np.sqrt(1 + (seen.inverse_depth_weight_m * sigma * outward) ** 2)


def _judge(seen: Search, expected_px: Array, residuals: Array) -> tuple[Array, Array]:
    """Which are inliers, and how firmly each confirms the pose."""
    error_px2 = np.fmin(squared_lengths(expected_px - seen.pixels), 1e6)
    inliers = (squared_lengths(residuals) < _INLIER_CHI2) | (error_px2 < _INLIER_PX**2)
    return inliers, inliers / (1 + (error_px2 + seen.variance_px2) / _HALF_SUPPORT_PX2)
