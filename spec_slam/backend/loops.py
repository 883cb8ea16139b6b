"""Decides whether a keyframe shows a place that is already in the map."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map import Map
from spec_slam.backend.places import PlaceIndex
from spec_slam.backend.pose_graph import path_length_m
from spec_slam.core.geometry import Array, invert, to_twist, transform
from spec_slam.core.matching import Location, locate
from spec_slam.core.messages import Keyframe
from spec_slam.core.trust import slide_px2, trust

_NEIGHBOURS = 5
_SAME_VIEW = 0.6
_MIN_SUPPORT, _CONFIRMING_SUPPORT = 25.0, 12.0  # inliers, each counted by its trust
_MIN_DEPTH_AGREEMENT = 0.7
_MAX_SEEN_THROUGH = 0.15
_CONFIRM_WITHIN = 3  # keyframes
_AGREE_M, _AGREE_RAD = 0.1, 0.05
_DRIFT_M, _DRIFT_M_PER_M = 0.3, 0.15
_DRIFT_RAD, _DRIFT_RAD_PER_M = 0.15, 0.04


@dataclass(frozen=True)
class Loop:
    keyframe: int
    partner: int
    T_partner_camera: Array
    landmarks: Array
    observations: Array
    support: float


class LoopDetector:
    def __init__(self, world: Map) -> None:
        self._map, self._index = world, PlaceIndex(world)
        self._unconfirmed: Loop | None = None

    def detect(self, row: int, keyframe: Keyframe, connected: Array) -> Loop | None:
        """A loop counts once two keyframes agree on it. The `connected` landmarks are reached without one."""
        verified = (
            self._verify(row, partner, keyframe.features, connected) for partner in self._partners(keyframe, connected)
        )
        loop = next(filter(None, verified), None)
        if loop is None:
            return None
        earlier, self._unconfirmed = self._unconfirmed, loop
        if earlier is None or max(loop.support, earlier.support) < _MIN_SUPPORT or not self._agree(earlier, loop):
            return None
        self._unconfirmed = None
        return loop

    def _partners(self, keyframe: Keyframe, connected: Array) -> list[int]:
        """Where the last keyframe seemed to be; what looks most alike; and what should be in view by odometry."""
        earlier = self._unconfirmed
        recent = earlier is not None and len(self._map.keyframes) - earlier.keyframe <= _CONFIRM_WITHIN
        partners = [
            earlier.partner if earlier and recent else None,
            self._index.best_keyframe(keyframe.features["descriptor"], connected),
            self._nearest_view(keyframe, connected),
        ]
        return [partner for partner in dict.fromkeys(partners) if partner is not None]

    def _nearest_view(self, keyframe: Keyframe, connected: Array) -> int | None:
        world = self._map
        poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
        depth_m = 1 / np.median(keyframe.observations["inverse_depth_per_m"].clip(0.1))
        gaze_m = poses[:, :3, 3] + depth_m * poses[:, :3, 2]
        distance = np.linalg.norm(gaze_m - gaze_m[-1], axis=1) / depth_m + (1 - poses[:, :3, 2] @ poses[-1, :3, 2])
        distance[submap != submap[-1]] = distance[world.landmarks["host"][connected]] = distance[-1] = np.inf
        return int(distance.argmin()) if distance.min() < _SAME_VIEW else None

    def _verify(self, row: int, partner: int, features: Array, connected: Array) -> Loop | None:
        world = self._map
        candidates = np.setdiff1d(world.landmarks_seen_by(world.covisible(partner)[0][:_NEIGHBOURS]), connected)
        location = locate(
            features, world.landmarks["descriptor"][candidates], world.landmarks["position_m"][candidates]
        )
        if location is None or location.depth_agreement < _MIN_DEPTH_AGREEMENT:
            return None
        landmarks = candidates[location.landmarks]
        support = float(trust(slide_px2(world.landmarks["evidence"][landmarks])).sum())
        if support < _CONFIRMING_SUPPORT or self._seen_through(candidates, features, location) > _MAX_SEEN_THROUGH:
            return None
        T_partner_camera = invert(world.keyframes["T_map_camera"][partner]) @ location.T_world_camera
        loop = Loop(row, partner, T_partner_camera, landmarks, features["observation"][location.features], support)
        return loop if self._drift_explains(loop) else None

    def _seen_through(self, landmarks: Array, features: Array, location: Location) -> float:
        """The share of the old landmarks in view where the camera now sees something well behind them."""
        world, seen = self._map, features["observation"]
        seen = seen[seen["inverse_depth_weight_m"] > 0]
        points = transform(invert(location.T_world_camera), world.landmarks["position_m"][landmarks])
        sure = np.linalg.norm(world.landmarks["spread_m"][landmarks], axis=1) < 0.05 * points[:, 2]
        points = points[sure]
        distance, nearest = KDTree(seen["ray"]).query(
            points[:, :2] / points[:, 2:], 3, distance_upper_bound=20 / world.focal_px
        )
        near = np.isfinite(distance[:, -1])
        behind = seen["inverse_depth_per_m"][nearest[near]].max(1) * points[near, 2] < 0.8
        return float(behind.mean()) if len(behind) else 0.0

    def _correction(self, loop: Loop, keyframe: int) -> Array:
        """The twist by which the loop would move a keyframe near its own."""
        poses = self._map.keyframes["T_map_camera"]
        moved = poses[loop.partner] @ loop.T_partner_camera @ invert(poses[loop.keyframe]) @ poses[keyframe]
        return to_twist(invert(poses[keyframe]) @ moved)

    def _drift_explains(self, loop: Loop) -> bool:
        """Two places that look alike but lie further apart than odometry could have erred are two places."""
        travelled_m = path_length_m(self._map, loop.keyframe, loop.partner)
        turn_rad, shift_m = np.linalg.norm(self._correction(loop, loop.keyframe).reshape(2, 3), axis=1)
        return bool(
            shift_m < _DRIFT_M + _DRIFT_M_PER_M * travelled_m and turn_rad < _DRIFT_RAD + _DRIFT_RAD_PER_M * travelled_m
        )

    def _agree(self, earlier: Loop, loop: Loop) -> bool:
        submap = self._map.keyframes["submap"]
        if submap[earlier.keyframe] != submap[loop.keyframe] or submap[earlier.partner] != submap[loop.partner]:
            return False
        difference = self._correction(earlier, loop.keyframe) - self._correction(loop, loop.keyframe)
        turn_rad, shift_m = np.linalg.norm(difference.reshape(2, 3), axis=1)
        return bool(
            loop.keyframe - earlier.keyframe <= _CONFIRM_WITHIN and shift_m < _AGREE_M and turn_rad < _AGREE_RAD
        )
