"""Whether a keyframe's features show the place that an older keyframe saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.backend.map.segments import are_misplaced_images
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.matching import Location, locate
from spec_slam.types.messages import Keyframe
from spec_slam.uncertainty.trust import slide_px2, trust

_NEIGHBOURS = 5
_MIN_SUPPORT = 12.0
_MIN_DEPTH_AGREEMENT, _MAX_SEEN_THROUGH = 0.7, 0.15
# Between sub-maps, odometry cannot say whether the place is within reach, so the view must say more.
_LOOP_COVERAGE, _JOINING_COVERAGE = 0.5, 0.7
_CELLS_ACROSS, _BUSY_CELL = 6, 8


@dataclass(frozen=True)
class Loop:
    keyframe_id: int
    partner_id: int
    T_partner_camera: Array
    covariance: Array
    scale_factor: float
    """How much larger the partner's side has this place. Only a single camera's scale drifts."""
    observations: Array
    """The keyframe's, of landmarks on the partner's side."""
    support: float
    """Inliers, each counted by its trust."""

    def rows(self, world: Map) -> tuple[int, int]:
        return world.keyframe_row(self.keyframe_id), world.keyframe_row(self.partner_id)


def verify(world: Map, row: int, partner: int, keyframe: Keyframe, connected: Array) -> Loop | None:
    features = keyframe.features
    candidates = np.setdiff1d(
        world.landmarks_seen_by(world.covisible(partner)[0][:_NEIGHBOURS]), connected, assume_unique=True
    )
    location = locate(features, world.landmarks["descriptor"][candidates], world.landmarks["position_m"][candidates])
    if location is None or location.depth_agreement < _MIN_DEPTH_AGREEMENT:
        return None
    landmarks = candidates[location.landmarks]
    joins = world.keyframes["submap"][row] != world.keyframes["submap"][partner]
    is_real = ~are_misplaced_images(world, landmarks, location.T_world_camera[:3, 3])
    support = float(trust(slide_px2(world.landmarks["evidence"][landmarks])) @ is_real)
    if (
        support < _MIN_SUPPORT
        or seen_through(world, candidates, features, location.T_world_camera) > _MAX_SEEN_THROUGH
        or _coverage(world, candidates, features, location) < (_JOINING_COVERAGE if joins else _LOOP_COVERAGE)
    ):
        return None
    T_partner_camera = invert(world.keyframes["T_map_camera"][partner]) @ location.T_world_camera
    scale_factor = 1.0 if keyframe.is_ranged else _scale_factor(world, row, landmarks, location.T_world_camera)
    if scale_factor is None:
        return None
    observations = features["observation"][location.features]
    observations["id"] = world.landmarks["id"][landmarks]
    return Loop(
        keyframe.id,
        int(world.keyframes["id"][partner]),
        T_partner_camera,
        location.covariance,
        scale_factor,
        observations,
        support,
    )


def _scale_factor(world: Map, row: int, landmarks: Array, T_map_camera: Array) -> float | None:
    """Compares the depths of old and new landmarks that lie close together in the image."""
    theirs = transform(invert(T_map_camera), world.landmarks["position_m"][landmarks])
    own = world.landmarks_seen_by(np.array([row]))
    own = own[world.landmarks["host"][own] != row]
    ours = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][own])
    distance, nearest = KDTree(ours[:, :2] / ours[:, 2:]).query(theirs[:, :2] / theirs[:, 2:])
    near = distance < 12 / world.focal_px
    return float(np.median(theirs[near, 2] / ours[nearest[near], 2])) if near.sum() >= 8 else None


def seen_through(world: Map, landmarks: Array, features: Array, T_map_camera: Array) -> float:
    """The share of the landmarks in view where the camera now sees something well behind them."""
    seen = features["observation"]
    seen = seen[seen["inverse_depth_weight_m"] > 0]
    points = transform(invert(T_map_camera), world.landmarks["position_m"][landmarks])
    points = points[np.linalg.norm(world.landmarks["spread_m"][landmarks], axis=1) < 0.05 * points[:, 2]]
    distance, nearest = KDTree(seen["ray"]).query(
        points[:, :2] / points[:, 2:], 3, distance_upper_bound=20 / world.focal_px
    )
    near = np.isfinite(distance[:, -1])
    behind = seen["inverse_depth_per_m"][nearest[near]].max(1) * points[near, 2] < 0.8
    return float(behind.mean()) if len(behind) else 0.0


def _coverage(world: Map, landmarks: Array, features: Array, location: Location) -> float:
    """Of the parts of the view where the map has trusted landmarks, the share in which some were found.

    The same poster in another room matches well, but only where it hangs.
    """
    rays = features["observation"]["ray"]
    points = transform(invert(location.T_world_camera), world.landmarks["position_m"][landmarks])
    weights = trust(slide_px2(world.landmarks["evidence"][landmarks])) * (points[:, 2] > 0)
    grid: dict[str, Any] = {
        "bins": (_CELLS_ACROSS, 2 * _CELLS_ACROSS // 3),
        "range": np.column_stack([rays.min(0), rays.max(0)]),
    }
    expected = np.histogramdd(points[:, :2] / points[:, 2:], weights=weights, **grid)[0] > _BUSY_CELL
    found = np.histogramdd(rays[location.features], **grid)[0] > 0
    return float((found & expected).sum() / max(expected.sum(), 1))
