"""A loop that was just closed, with what is needed to undo it if the next views contradict it."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop, seen_through
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.types.messages import Keyframe

_KEYFRAMES = 16
_MIN_SOUGHT, _FOUND_SHARE, _SEEN_THROUGH = 40, 0.1, 0.25
_SAME_VIEWPOINT, _STRIKES, _DECISIVE = 0.2, 2, 250


class LoopValidation:
    """Make it before the loop is closed. While it lasts, no row of the map may be removed or merged."""

    def __init__(self, world: Map, loop: Loop, neighbourhood: Array, connected: Array) -> None:
        self._map, self.loop, self.near_side = world, loop, neighbourhood
        self._poses, self._scales = world.keyframes["T_map_camera"].copy(), world.keyframes["scale"].copy()
        self._strikes = 0
        self._states = {name: world.keyframes[name].copy() for name in ("submap", "covariance", "metric", "level")}
        self._is_far = np.ones(len(world.landmarks), bool)
        self._is_far[connected] = False
        self._evidence = self._last_evidence = self._evidence_now()

    def is_over(self, row: int) -> bool:
        segment = self._map.keyframes["segment"]
        return bool(row - self.loop.keyframe > _KEYFRAMES or segment[row] != segment[self.loop.keyframe])

    def is_refuted_by(self, row: int, keyframe: Keyframe) -> bool:
        """True if the landmarks across the loop are not found where expected, or depth is measured behind them."""
        world = self._map
        before, now = self._last_evidence, self._evidence_now()
        self._last_evidence, hits, misses = now, now["hits"] - before["hits"], now["misses"] - before["misses"]
        rows = np.flatnonzero(self._is_far & ((hits > 0) | (misses > 0)))
        found, T_map_camera = hits[rows] >= misses[rows], world.keyframes["T_map_camera"][row]
        if len(rows) < _MIN_SOUGHT or found.mean() > _FOUND_SHARE:
            self._strikes = 0
            return False
        hosts_m = world.keyframes["T_map_camera"][world.landmarks["host"][rows], :3, 3]
        step_m, range_m = (
            np.linalg.norm(each - hosts_m, axis=1)
            for each in (T_map_camera[:3, 3], world.landmarks["position_m"][rows])
        )
        missed = int((step_m < _SAME_VIEWPOINT * range_m).sum())
        self._strikes += _STRIKES if missed >= _DECISIVE else missed >= _MIN_SOUGHT
        return self._strikes >= _STRIKES or seen_through(world, rows, keyframe.features, T_map_camera) > _SEEN_THROUGH

    def undo(self) -> None:
        world, first = self._map, self.loop.keyframe
        far_side = np.flatnonzero(self._is_far)
        keyframes, observations, edges = world.keyframes, world.observations, world.edges
        observations.keep((observations["keyframe"] < first) | ~np.isin(observations["landmark"], far_side))
        older, newer = np.sort([edges["first"], edges["second"]], axis=0)
        edges.keep((newer < first) | (older >= first) | np.isin(older, self.near_side))
        world.landmarks["evidence"][far_side] = self._evidence[far_side]
        poses, scale_factor = keyframes["T_map_camera"], self._scales / keyframes["scale"][: first + 1]
        later = self._poses[first] @ scaled(invert(poses[first]) @ poses[first + 1 :], scale_factor[first])
        world.move_keyframes(
            np.arange(len(poses)), np.concatenate([self._poses, later]), np.pad(scale_factor, (0, len(later)), "edge")
        )
        for name, before in self._states.items():
            keyframes[name][: first + 1], keyframes[name][first + 1 :] = before, before[first]

    def moved_keyframes(self) -> Array:
        """Those that the loop has shifted by more than a millimetre, and those made since."""
        poses = self._map.keyframes["T_map_camera"]
        shifted = np.linalg.norm((poses[: len(self._poses)] - self._poses)[:, :3, 3], axis=1) > 1e-3
        return np.append(np.flatnonzero(shifted), np.arange(len(self._poses), len(poses)))

    def _evidence_now(self) -> Array:
        evidence = self._map.landmarks["evidence"][: len(self._is_far)]
        return evidence.view(np.uint8).copy().view(evidence.dtype)  # NumPy would copy field by field
