"""A loop that was just closed, with what is needed to undo it if the next views contradict it."""

import numpy as np

from spec_slam.backend.map import Map
from spec_slam.backend.verification import Loop, seen_through
from spec_slam.core.geometry import Array, invert
from spec_slam.core.messages import Keyframe

_KEYFRAMES = 16
_MIN_SOUGHT, _FOUND_SHARE, _SEEN_THROUGH = 40, 0.1, 0.25


class Probation:
    """Make it before the loop is closed. While it lasts, no row of the map may be removed or merged."""

    def __init__(self, world: Map, loop: Loop, neighbourhood: Array, connected: Array) -> None:
        self._map, self.loop, self.near_side = world, loop, neighbourhood
        self._poses, self._submaps = world.keyframes["T_map_camera"].copy(), world.keyframes["submap"].copy()
        self._drift = world.keyframes["drift"].copy()
        self._far_side = np.setdiff1d(np.arange(len(world.landmarks)), connected)
        self._evidence = self._last_evidence = world.landmarks["evidence"][self._far_side]

    def is_over(self, row: int) -> bool:
        segment = self._map.keyframes["segment"]
        return bool(row - self.loop.keyframe > _KEYFRAMES or segment[row] != segment[self.loop.keyframe])

    def is_refuted_by(self, row: int, keyframe: Keyframe) -> bool:
        """The far side's landmarks were sought in vain, and not because something hides them."""
        before, now = self._last_evidence, self._map.landmarks["evidence"][self._far_side]
        self._last_evidence = now
        found = now["hits"] > before["hits"]
        sought = found | (now["misses"] > before["misses"])
        if sought.sum() < _MIN_SOUGHT or found.sum() > _FOUND_SHARE * sought.sum():
            return False
        T_map_camera = self._map.keyframes["T_map_camera"][row]
        return seen_through(self._map, self._far_side[sought], keyframe.features, T_map_camera) > _SEEN_THROUGH

    def undo(self) -> None:
        world, first = self._map, self.loop.keyframe
        keyframes, observations, links = world.keyframes, world.observations, world.links
        observations.keep((observations["keyframe"] < first) | ~np.isin(observations["landmark"], self._far_side))
        older, newer = np.sort([links["first"], links["second"]], axis=0)
        links.keep((newer < first) | (older >= first) | np.isin(older, self.near_side))
        world.landmarks["evidence"][self._far_side] = self._evidence
        later = self._poses[first] @ invert(keyframes["T_map_camera"][first]) @ keyframes["T_map_camera"][first + 1 :]
        world.move_keyframes(np.arange(len(keyframes)), np.concatenate([self._poses, later]))
        for name, before in (("submap", self._submaps), ("drift", self._drift)):
            keyframes[name][: first + 1], keyframes[name][first + 1 :] = before, before[first]

    def moved_keyframes(self) -> Array:
        """Those that the loop has shifted by more than a millimetre, and those made since."""
        poses = self._map.keyframes["T_map_camera"]
        shifted = np.linalg.norm((poses[: len(self._poses)] - self._poses)[:, :3, 3], axis=1) > 1e-3
        return np.append(np.flatnonzero(shifted), np.arange(len(self._poses), len(poses)))
