"""Turns a keyframe's corners into landmarks, where the view has none."""

from typing import NamedTuple

import numpy as np

from spec_slam.core.camera import points_at
from spec_slam.core.geometry import Array
from spec_slam.core.messages import LANDMARK
from spec_slam.core.trust import sensor_depth_applies
from spec_slam.tracking.features import cut_patches, spread_out
from spec_slam.tracking.view import View

_UNKNOWN_INVERSE_DEPTH_SIGMA = 0.5  # as a share of the guess
_SLOPE_STEP_PX = 4
_STEEPEST_SLANT = 6.0  # tangent of the angle between the ray and the normal
_MIN_FIRST_LANDMARKS = 30


class Sightings(NamedTuple):
    """What a keyframe sees."""

    tracked: Array
    landmarks: Array
    """New ones, in the camera frame."""
    first_seen: Array
    depth_m: float
    """Typical of the view."""


def first_sightings(view: View, budget: int) -> Sightings | None:
    """Landmarks to start from, if the view has enough of known range."""
    typical_m = view.depth.typical_m
    if typical_m is None:
        return None
    view.depth.T_depth_camera, view.skew = np.eye(4), np.zeros(6)
    landmarks, observations = create_landmarks(view, np.zeros((0, 2)), budget, budget, typical_m)
    ranged = np.linalg.norm(landmarks["spread_m"], axis=1) < 0.1 * landmarks["position_m"][:, 2]
    return (
        Sightings(observations[:0], landmarks, observations, typical_m)
        if ranged.sum() >= _MIN_FIRST_LANDMARKS
        else None
    )


def create_landmarks(view: View, taken_pixels: Array, count: int, budget: int, typical_m: float) -> tuple[Array, Array]:
    """Up to `count` landmarks in the camera frame, and their first observations, both without ids."""
    camera, corners = view.camera, view.corners
    support = view.depth.planes(camera.rays(corners["pixel"]), 2).support
    merit = corners["score"] * (0.25 + support**2) * 0.85 ** corners["level"]
    corners = corners[np.argsort(-merit, kind="stable")]
    radius_px = 0.55 * (camera.width * camera.height / budget) ** 0.5
    corners = corners[spread_out(corners["pixel"].copy(), taken_pixels, radius_px, camera.width, camera.height, count)]

    landmarks = np.zeros(len(corners), LANDMARK)
    landmarks["descriptor"], landmarks["patch"] = corners["descriptor"], cut_patches(view.pyramid, corners)
    landmarks["evidence"]["view_dependence"], depth_fault = view.mask.at(corners["pixel"])
    observations = view.observe(corners["pixel"], np.zeros((len(corners), 3)))
    rays = camera.rays(corners["pixel"])

    # Without a reading to trust, a landmark starts at a loose guess and triangulation finds its range.
    measured = (
        (observations["inverse_depth_weight_m"] > 0) & sensor_depth_applies(landmarks["evidence"]) & (depth_fault < 0.5)
    )
    observations["inverse_depth_per_m"][~measured] = 1 / typical_m
    observations["inverse_depth_weight_m"][~measured] = typical_m / _UNKNOWN_INVERSE_DEPTH_SIGMA
    depth_m = 1 / observations["inverse_depth_per_m"].astype(np.float64)
    landmarks["position_m"] = points_at(observations["ray"], depth_m)
    landmarks["spread_m"] = points_at(observations["ray"], depth_m**2 / observations["inverse_depth_weight_m"])

    steepest = _STEEPEST_SLANT / (depth_m[:, None] * camera.focal_px)
    slope = np.clip(view.depth.planes(rays, _SLOPE_STEP_PX).slope, -steepest, steepest) * measured[:, None]
    for axis in range(2):
        step_px = view.pyramid.scales[corners["level"]] * np.eye(2)[axis]
        neighbours = points_at(camera.rays(corners["pixel"] + step_px), 1 / (1 / depth_m + (slope * step_px).sum(1)))
        landmarks["axes_m"][:, axis] = neighbours - points_at(rays, depth_m)
    return landmarks, observations
