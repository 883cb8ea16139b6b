"""The back end: a keyframe in, the optimised map around it out."""

import numpy as np

from spec_slam.backend import upkeep
from spec_slam.backend.bundle import adjust
from spec_slam.backend.loops import Loop, LoopDetector
from spec_slam.backend.map import Map
from spec_slam.backend.pose_graph import close_loop
from spec_slam.core.config import Config
from spec_slam.core.geometry import Array, invert, transform
from spec_slam.core.messages import KEYFRAME_POSE, LANDMARK, Keyframe, MapSummary, MapUpdate
from spec_slam.core.trust import slide_px2, trust

_LINKS = 4
_LOCAL_KEYFRAMES, _LOCAL_LANDMARKS = 24, 3000
_LOCAL_HALF_ANGLE_RAD = 1.3
_FACTORS_PER_KEYFRAME = 120
_GLOBAL_FACTORS = 40_000
# A wide kernel first, so that the two sides of a loop are pulled together instead of one being cast out.
_GLOBAL_KERNELS = (30.0, 4.0, 1.0)


class Backend:
    def __init__(self, config: Config) -> None:
        self._config = config.backend
        self.map = Map()
        self._detector = LoopDetector(self.map)
        self._loops = 0

    def process(self, keyframe: Keyframe) -> MapUpdate:
        world = self.map
        row = world.insert(keyframe)
        upkeep.merge_duplicates(world, row)
        self._link(row)
        connected = world.landmarks_seen_by(self._neighbourhood(row))
        upkeep.cull(world, connected)
        if self._config.close_loops and (loop := self._detector.detect(row, keyframe, connected)):
            self._close(loop)
        adjust(world, np.union1d(world.covisible(row)[0][: self._config.window], row), _FACTORS_PER_KEYFRAME)
        submap = int(world.keyframes["submap"][row])
        landmarks = world.landmarks.take(self._local_landmarks(row), LANDMARK)
        return MapUpdate(
            keyframe.id, keyframe.segment, submap, submap == world.main_submap(), world.T_map_odom(row), landmarks
        )

    def finish(self) -> MapSummary:
        """Adjusts the whole map, in overlapping blocks when it is too large for one graph."""
        block = _GLOBAL_FACTORS // (2 * _FACTORS_PER_KEYFRAME)
        rows = np.arange(len(self.map.keyframes))
        for start in rows[:: block - block // 4]:
            adjust(self.map, rows[start : start + block], _FACTORS_PER_KEYFRAME, _GLOBAL_KERNELS)
            if start + block >= len(rows):
                break
        return self.summary()

    def summary(self) -> MapSummary:
        keyframes = self.map.keyframes.take(np.arange(len(self.map.keyframes)), KEYFRAME_POSE)
        main_submap = self.map.main_submap() if len(keyframes) else 0
        return MapSummary(keyframes, main_submap, int(self.map.landmarks["alive"].sum()), self._loops)

    def main_landmarks(self) -> tuple[Array, Array]:
        """Positions and trust."""
        world = self.map
        shown = world.landmarks["alive"] & (world.keyframes["submap"][world.landmarks["host"]] == world.main_submap())
        return world.landmarks["position_m"][shown], trust(slide_px2(world.landmarks["evidence"][shown]))

    def _link(self, row: int) -> None:
        """To its predecessor, to those it shares most with, and to the oldest that it shares much with."""
        world = self.map
        shared = dict(zip(*(array.tolist() for array in world.covisible(row)), strict=True))
        shared.pop(row, None)
        others = [*list(shared)[:_LINKS], *sorted(other for other, count in shared.items() if count >= 20)[:1]]
        if row and world.keyframes["segment"][row - 1] == world.keyframes["segment"][row]:
            others.append(row - 1)
        for other in others:
            world.link(row, other, shared.get(other, 1))

    def _close(self, loop: Loop) -> None:
        close_loop(self.map, loop.keyframe, loop.partner, loop.T_partner_camera, loop.landmarks)
        self.map.observe(loop.keyframe, loop.landmarks, loop.observations)
        self._loops += 1

    def _neighbourhood(self, row: int) -> Array:
        """Keyframes that share landmarks with this one, and those linked to them."""
        covisible = self.map.covisible(row)[0]
        near = covisible[
            np.unique(np.linspace(0, len(covisible) - 1, min(len(covisible), _LOCAL_KEYFRAMES)).astype(int))
        ]
        return np.unique([row, *near, *(other for keyframe in near for other in self.map.links[keyframe])])

    def _local_landmarks(self, row: int) -> Array:
        """Those nearby that may soon be in view; if too many, the ones now in use and the most often found."""
        world = self.map
        rows = world.landmarks_seen_by(self._neighbourhood(row))
        points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
        rows = rows[points[:, 2] > np.cos(_LOCAL_HALF_ANGLE_RAD) * np.linalg.norm(points, axis=1)]
        in_use = np.isin(rows, world.landmarks_seen_by(np.array([row])))
        return np.sort(rows[np.lexsort((-world.landmarks["evidence"]["hits"][rows], ~in_use))[:_LOCAL_LANDMARKS]])
