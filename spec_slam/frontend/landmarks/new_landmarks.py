"""Creates landmarks from a keyframe's corners, in the parts of the image that have none."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from spec_slam.frontend.image.features import cut_patches, spread_out
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.dynamic_filter import DynamicFilter
from spec_slam.frontend.landmarks.landmark_maturity import mark_initial_mature
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array
from spec_slam.types.messages import LANDMARK
from spec_slam.uncertainty.trust import depth_is_sound

_GUESS_SIGMA = 0.5  # as a share of the inverse depth
_SLOPE_STEP_PX = 4
_STEEPEST_SLANT = 6.0  # tangent of the angle between the ray and the normal
_MIN_FIRST_LANDMARKS = 30
_NEIGHBOURS = 10


class Sightings(NamedTuple):
    """What a keyframe sees."""

    tracked: Array
    landmarks: Array
    """New ones, in the camera frame."""
    first_seen: Array
    depth_m: float
    """Typical of the view."""


def first_sightings(prepared: PreparedFrame, dynamic_filter: DynamicFilter, budget: int) -> Sightings | None:
    """Landmarks to start from, if the view has enough of known range."""
    corners, known = prepared.ranged_corners()
    if len(known) < _MIN_FIRST_LANDMARKS:
        return None
    moving = corners["pixel"][~dynamic_filter.seem_static(prepared, corners["descriptor"], known)]
    landmarks, observations = create_landmarks(prepared, choose_corners(prepared, moving, budget, budget), known)
    well_ranged = np.linalg.norm(landmarks["spread_m"], axis=1) < 0.1 * landmarks["position_m"][:, 2]
    if well_ranged.sum() < _MIN_FIRST_LANDMARKS:
        return None
    return initial_sightings(landmarks, observations, float(np.median(known[:, 2])))


def initial_sightings(landmarks: Array, observations: Array, depth_m: float) -> Sightings:
    """For a keyframe that tracked nothing."""
    mark_initial_mature(landmarks)
    return Sightings(observations[:0], landmarks, observations, depth_m)


def choose_corners(prepared: PreparedFrame, taken_pixels: Array, count: int, budget: int) -> Array:
    """Up to `count`, as far apart as `budget` of them would be."""
    camera, corners = prepared.camera, prepared.corners
    score = corners["score"] * (0.25 + prepared.corner_planes.support**2) * 0.85 ** corners["level"]
    corners = corners[np.argsort(-score, kind="stable")]
    radius_px = 0.55 * (camera.width * camera.height / budget) ** 0.5
    return corners[spread_out(corners["pixel"].copy(), taken_pixels, radius_px, camera.width, camera.height, count)]


def create_landmarks(prepared: PreparedFrame, corners: Array, known_points: Array) -> tuple[Array, Array]:
    """Landmarks in the camera frame, and their first observations, both without ids.

    Without a reading to trust, one starts on the surface that `known_points` suggest, until it is triangulated.
    """
    observations = prepared.observe(corners["pixel"], np.zeros((len(corners), 3)))
    view_dependence, depth_fault = prepared.mask.at(corners["pixel"])
    weight = observations["inverse_depth_weight_m"]
    weight *= depth_is_sound(view_dependence, depth_fault)
    inverse_depth, guessed = observations["inverse_depth_per_m"].astype(float), weight == 0
    slope = prepared.depth.planes(prepared.camera.rays(corners["pixel"]), _SLOPE_STEP_PX).slope
    if guessed.any():
        inverse_depth[guessed], slope[guessed] = surface_at(
            observations["ray"][guessed], known_points, prepared.camera.focal_px
        )
    sigma = np.where(guessed, _GUESS_SIGMA, 1 / np.maximum(weight * inverse_depth, 1 / _GUESS_SIGMA))
    return landmarks_at(prepared, corners, observations["ray"], inverse_depth, sigma, slope), observations


def landmarks_at(
    prepared: PreparedFrame, corners: Array, rays: Array, inverse_depth: Array, sigma: Array, slope: Array | None
) -> Array:
    """`slope` is of inverse depth, per pixel. Without it, each lies on the surface that its neighbours suggest."""
    camera, landmarks, depth_m = prepared.camera, np.zeros(len(corners), LANDMARK), 1 / inverse_depth
    landmarks["descriptor"], landmarks["patch"] = corners["descriptor"], cut_patches(prepared.pyramid, corners)
    landmarks["evidence"]["view_dependence"] = prepared.mask.at(corners["pixel"])[0]
    landmarks["position_m"] = points_at(rays, depth_m)
    landmarks["spread_m"] = landmarks["position_m"] * sigma[:, None]
    slope = surface_at(rays, landmarks["position_m"], camera.focal_px)[1] if slope is None else slope
    steepest = _STEEPEST_SLANT * inverse_depth[:, None] / camera.focal_px
    centres = points_at(camera.rays(corners["pixel"]), depth_m)
    for axis in range(2):
        step_px = prepared.pyramid.scales[corners["level"]] * np.eye(2)[axis]
        there = inverse_depth + (np.clip(slope, -steepest, steepest) * step_px).sum(1)
        landmarks["axes_m"][:, axis] = points_at(camera.rays(corners["pixel"] + step_px), 1 / there) - centres
    return landmarks


def surface_at(rays: Array, points: Array, focal_px: float) -> tuple[Array, Array]:
    """Inverse depth and its slope per pixel, from a plane through the points that are nearest in the image."""
    seen, inverse_depth = points[:, :2] / points[:, 2:], 1 / points[:, 2]
    nearest = KDTree(seen).query(rays, [*range(1, min(_NEIGHBOURS, len(points)) + 1)])[1]
    offsets, values = seen[nearest] - rays[:, None], inverse_depth[nearest]
    centred, levels = offsets - offsets.mean(1, keepdims=True), values - values.mean(1, keepdims=True)
    spread = centred.transpose(0, 2, 1) @ centred + 1e-3 * np.eye(2)
    slope = np.linalg.solve(spread, centred.transpose(0, 2, 1) @ levels[..., None])
    # Neighbours that lie on no plane straddle an edge, and their slope would mislead.
    unexplained = ((levels - (centred @ slope)[..., 0]) ** 2).sum(1) / ((levels**2).sum(1) + 1e-12)
    slope = slope[..., 0] * np.clip(1.3 - 3 * unexplained, 0, 1)[:, None]
    guess = np.median(values - (offsets @ slope[..., None])[..., 0], axis=1)
    return np.clip(guess, 0.7 * values.min(1), 1.5 * values.max(1)), slope / focal_px
