"""Whether a keyframe's features show the place that an older keyframe saw."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.backend.map.segments import are_misplaced_images
from spec_slam.backend.places.index import SAME_PLACE
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.matching import Location, locate
from spec_slam.types.messages import OBSERVATION
from spec_slam.uncertainty.trust import recognition_weight, slide_px2, trust

_MIN_SUPPORT = 8.0
_FURNITURE_M = 1.0
_MOVED = np.diag(np.repeat([0.0, 0.1], 3) ** 2)
_MIN_DEPTH_AGREEMENT, _MAX_SEEN_THROUGH = 0.7, 0.15
_PART_M, _LEAST_PARTS = 0.5, 8
_CELLS_ACROSS, _BUSY_CELL = 6, 8


@dataclass(frozen=True)
class Loop:
    keyframe_id: int
    partner_id: int
    T_partner_camera: Array
    covariance: Array
    scale_factor: float = 1.0
    """How much larger the partner's side has this place. Only a single camera's scale drifts."""
    observations: Array = field(default_factory=lambda: np.zeros(0, OBSERVATION))
    """The keyframe's, of landmarks on the partner's side."""
    support: float = 0.0
    """Inliers, each counted by its recognition weight."""
    coverage: float = 0.0
    """Of the parts of the view where the map has trusted landmarks, the share in which some were found."""
    same_depth: float = 0.0
    """Of the map's landmarks in view, found or not, the share that lie at the depth now measured. 0 without depth."""

    def rows(self, world: Map) -> tuple[int, int]:
        return world.keyframe_row(self.keyframe_id), world.keyframe_row(self.partner_id)


class Query(NamedTuple):
    """What recognition needs of a keyframe."""

    features: Array
    typical_depth: float
    """In the map's unit."""
    is_ranged: bool


def verify(world: Map, row: int, partner: int, query: Query, connected: Array) -> Loop | None:
    features = query.features
    candidates = np.setdiff1d(
        world.landmarks_seen_by(world.covisible(partner)[0][:SAME_PLACE]), connected, assume_unique=True
    )
    # What stands on the floor gets moved, and then matches well at the wrong place.
    heights_m = world.landmarks["position_m"][candidates, 2] - world.keyframes["T_map_camera"][partner, 2, 3]
    heights_m += world.keyframes["T_base_camera"][partner, 2, 3]
    is_movable = (heights_m < _FURNITURE_M) & (world.keyframes["floor_id"][partner] >= 0)
    for sought in (candidates[~is_movable], candidates)[: 1 + is_movable.any()]:
        location = locate(features, world.landmarks["descriptor"][sought], world.landmarks["position_m"][sought])
        if (
            location is not None
            and location.depth_agreement >= _MIN_DEPTH_AGREEMENT
            and len(location.features) >= _MIN_SUPPORT
        ):
            break
    else:
        return None
    moved_share = float(np.isin(sought[location.landmarks], candidates[is_movable]).mean())
    candidates = sought
    landmarks = candidates[location.landmarks]
    is_real = ~are_misplaced_images(world, landmarks, location.T_world_camera[:3, 3])
    support = (1 - moved_share / 2) * float(recognition_weight(world.landmarks["evidence"][landmarks]) @ is_real)
    depths = compare_depths(world, candidates, features, location.T_world_camera)
    if support < _MIN_SUPPORT or depths.seen_through > _MAX_SEEN_THROUGH:
        return None
    T_partner_camera = invert(world.keyframes["T_map_camera"][partner]) @ location.T_world_camera
    scale_factor = 1.0 if query.is_ranged else _scale_factor(world, row, landmarks, location.T_world_camera)
    if scale_factor is None:
        return None
    observations = features["observation"][location.features]
    observations["id"] = world.landmarks["id"][landmarks]
    return Loop(
        int(world.keyframes["id"][row]),
        int(world.keyframes["id"][partner]),
        T_partner_camera,
        location.covariance + moved_share**2 * _MOVED,
        scale_factor,
        observations,
        support,
        _coverage(world, candidates, features, location),
        depths.same,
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


class Depths(NamedTuple):
    """Shares of the landmarks in view. The rest are hidden by something nearer."""

    same: float
    seen_through: float


def compare_depths(world: Map, landmarks: Array, features: Array, T_map_camera: Array) -> Depths:
    """Each landmark against the readings around its place in the view."""
    seen = features["observation"]
    seen = seen[seen["inverse_depth_weight_m"] > 0]
    points = transform(invert(T_map_camera), world.landmarks["position_m"][landmarks])
    is_sound = trust(slide_px2(world.landmarks["evidence"][landmarks])) > 0.5
    points = points[is_sound & (np.linalg.norm(world.landmarks["spread_m"][landmarks], axis=1) < 0.05 * points[:, 2])]
    distance, nearest = KDTree(seen["ray"]).query(
        points[:, :2] / points[:, 2:], 3, distance_upper_bound=20 / world.focal_px
    )
    near = np.isfinite(distance[:, -1])
    nearness = seen["inverse_depth_per_m"][nearest[near]] * points[near, 2:]
    # Each part of the scene counts alike. What is hidden from close by, as by a person, says nothing.
    _, cells, counts = np.unique(np.floor(points[near] / _PART_M), axis=0, return_inverse=True, return_counts=True)
    weights = (nearness.min(1) < 2) / counts[cells]
    same, behind = weights @ (np.abs(nearness - 1).min(1) < 0.1), weights @ (nearness.max(1) < 0.8)
    return Depths(same / max(weights.sum(), 1), behind / max(weights.sum(), _LEAST_PARTS))


def _coverage(world: Map, landmarks: Array, features: Array, location: Location) -> float:
    """The same poster in another room matches well, but only where it hangs."""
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
