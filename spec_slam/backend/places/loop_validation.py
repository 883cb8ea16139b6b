"""A loop that was closed lately, with what is needed to undo it if later views contradict it.

Only keyframes that see the loop's place count. If tracking is lost, validation waits until the camera comes back.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import dijkstra

from spec_slam.backend.graph.edges import edge_lengths_m
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.loop_closure import close_loop
from spec_slam.backend.places.verification import Loop, compare_depths
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.solvers.matching import locate
from spec_slam.types.messages import Keyframe

_KEYFRAMES = 16
_MIN_SOUGHT, _FOUND_SHARE, _SEEN_THROUGH = 40, 0.1, 0.25
_SAME_VIEWPOINT, _STRIKES, _SAME_DEPTH = 0.2, 2, 0.65
_SAME_DEPTH_WITH_WALLS = 0.5  # a robot's walls are the better witness
_OF_SUBMAP = ("submap", "metric", "level")
_STATE = ("id", "T_map_camera", "scale", "covariance", *_OF_SUBMAP)


class Searches(NamedTuple):
    """The landmarks that the tracker has looked for since its last keyframe."""

    ids: Array
    found: Array
    earlier_evidence: Array

    @classmethod
    def of(cls, world: Map, keyframe: Keyframe) -> Self:
        """Before the keyframe is inserted."""
        rows, known = world.landmark_rows(keyframe.records["id"])
        before, now = world.landmarks["evidence"][rows], keyframe.records[known]
        hits, misses = (now["evidence"][name] - before[name] for name in ("hits", "misses"))
        sought = (hits > 0) | (misses > 0)
        return cls(now["id"][sought], (hits >= misses)[sought], before[sought])


class LoopValidation:
    """The near side is what the loop's keyframe reached without the loop. All else that is older is the far side."""

    def __init__(
        self, world: Map, smoother: Smoother, loop: Loop, neighbourhood: Array, connected: Array, segments: list[int]
    ) -> None:
        """Closes the loop. The near side has those keyframes and landmarks, and those segments go on from it."""
        self._map, self.loop, self.near_ids = world, loop, world.keyframes["id"][neighbourhood]
        self._near_landmarks = world.landmarks["id"][connected]
        self._far_landmarks = np.delete(world.landmarks["id"], connected)
        self._segments = segments
        self._witnesses: dict[int, Searches] = {}
        self._strikes = {"near": 0, "far": 0}
        self._before = {name: world.keyframes[name].copy() for name in _STATE}
        close_loop(world, smoother, loop)
        self._after = {name: world.keyframes[name].copy() for name in _STATE}

    @property
    def needed_ids(self) -> set[int]:
        """The keyframes that must not be culled yet. A sub-map that was joined needs its anchor back."""
        anchors = np.unique(self._before["submap"]).tolist()
        return {self.loop.keyframe_id, self.loop.partner_id, *self.near_ids.tolist(), *self._witnesses, *anchors}

    @property
    def has_passed(self) -> bool:
        return len(self._witnesses) >= _KEYFRAMES

    def is_seen_by(self, keyframe: Keyframe) -> bool:
        if keyframe.segment in self._segments:
            return True
        seen = self._map.landmarks_seen_by(np.array([self._map.keyframe_row(keyframe.id)]))
        return bool(np.isin(self._map.landmarks["id"][seen], self._near_landmarks).any())

    def is_refuted_by(self, keyframe: Keyframe, searches: Searches) -> bool:
        """After a break in tracking the camera may be on either side, so both are tested."""
        self._witnesses[keyframe.id] = searches
        sides = {"far": self._far_landmarks} | (
            {} if keyframe.segment in self._segments else {"near": self._near_landmarks}
        )
        return any(self._is_absent(side, np.isin(searches.ids, ids), keyframe) for side, ids in sides.items())

    def moved_ids(self) -> Array:
        """The keyframes that the loop has shifted by more than a millimetre, and those that saw it."""
        shifts_m = np.linalg.norm((self._after["T_map_camera"] - self._before["T_map_camera"])[:, :3, 3], axis=1)
        return np.append(self._before["id"][shifts_m > 1e-3], [self.loop.keyframe_id, *self._witnesses])

    def undo(self) -> None:
        """Reverses the loop's correction, and keeps whatever else has moved the map since."""
        world = self._map
        old = world.remaining_keyframes(self._before["id"])
        leaders = self._leaders(old)
        self._part_sides(leaders)
        self._move_back(old, leaders)
        submap, edges, seen = world.keyframes["submap"], world.edges, world.observations
        edges.keep(submap[edges["first"]] == submap[edges["second"]])
        seen.keep(submap[seen["keyframe"]] == submap[world.landmarks["host"][seen["landmark"]]])

    def _is_absent(self, side: str, on_side: Array, keyframe: Keyframe) -> bool:
        """True if a side's landmarks are not found, and depth says that they are not there.

        Light, posters and lenses change, so missing them is not enough, unless there is no depth to ask.
        """
        world, searches = self._map, self._witnesses[keyframe.id]
        rows = world.landmark_rows(searches.ids[on_side])[0]
        if len(rows) < _MIN_SOUGHT or searches.found[on_side].mean() > _FOUND_SHARE:
            self._strikes[side] = 0
            return False
        poses = world.keyframes["T_map_camera"]
        T_map_camera, hosts_m = poses[world.keyframe_row(keyframe.id)], poses[world.landmarks["host"][rows], :3, 3]
        step_m, range_m = (
            np.linalg.norm(each - hosts_m, axis=1)
            for each in (T_map_camera[:3, 3], world.landmarks["position_m"][rows])
        )
        rows = rows[step_m < _SAME_VIEWPOINT * range_m]  # from elsewhere, they may well be hidden
        if len(rows) < _MIN_SOUGHT:
            return False
        depths = compare_depths(world, rows, keyframe.features, T_map_camera)
        least_same = _SAME_DEPTH_WITH_WALLS if len(keyframe.walls) else _SAME_DEPTH
        is_elsewhere = 0 < depths.same < least_same or depths.seen_through > _SEEN_THROUGH
        if not keyframe.is_ranged:  # a wrong scale hides them from the tracker too, but not from their descriptors
            found = locate(keyframe.features, world.landmarks["descriptor"][rows], world.landmarks["position_m"][rows])
            is_elsewhere = found is None or len(found.features) < _FOUND_SHARE * len(rows)
        self._strikes[side] = self._strikes[side] + 1 if is_elsewhere else 0
        return self._strikes[side] >= _STRIKES

    def _leaders(self, old: Array) -> Array:
        """For each keyframe, the one from before the loop that it moves with, or -1. A later segment moves as one."""
        segment = self._map.keyframes["segment"]
        nearest = dijkstra(edge_lengths_m(self._map), False, old, return_predecessors=True, min_only=True)[2]
        _, firsts, members = np.unique(segment, return_index=True, return_inverse=True)
        leaders = np.maximum(nearest[firsts][members], -1)
        leaders[np.isin(segment, self._segments)], leaders[old] = self._map.keyframe_row(self.loop.keyframe_id), old
        return leaders

    def _part_sides(self, leaders: Array) -> None:
        """Each witness gives up its observations of the other side, and its edges to it."""
        world, ids = self._map, self._map.keyframes["id"]
        is_witness = np.isin(ids, [self.loop.keyframe_id, *self._witnesses])
        is_near, edges, seen = np.isin(ids[leaders], self.near_ids), world.edges, world.observations
        first, second = edges["first"], edges["second"]
        edges.keep(~(is_witness[first] | is_witness[second]) | (is_near[first] == is_near[second]))
        far, near = (np.isin(world.landmarks["id"], side) for side in (self._far_landmarks, self._near_landmarks))
        across = np.where(is_near[seen["keyframe"]], far[seen["landmark"]], near[seen["landmark"]])
        seen.keep(~(is_witness[seen["keyframe"]] & across))
        for keyframe_id, searches in reversed(self._witnesses.items()):
            rows, known = world.landmark_rows(searches.ids)
            across = (far if is_near[world.keyframe_row(keyframe_id)] else near)[rows]
            world.landmarks["evidence"][rows[across]] = searches.earlier_evidence[known][across]

    def _move_back(self, old: Array, leaders: Array) -> None:
        keyframes, before, after = self._map.keyframes, self._before, self._after
        poses, at = keyframes["T_map_camera"], np.flatnonzero(np.isin(before["id"], keyframes["id"]))
        # The anchor did not move with the loop, so it shows how the whole sub-map has moved since.
        anchor = np.flatnonzero(after["id"][at] == after["submap"][-1])[0]
        unit = keyframes["scale"][old[anchor]] / after["scale"][at[anchor]]
        T_now_then = poses[old[anchor]] @ invert(scaled(after["T_map_camera"][at[anchor]], unit))
        rows = np.flatnonzero(leaders >= 0)
        led = at[np.searchsorted(old, leaders[rows])]
        has_moved = (before["T_map_camera"][led] != after["T_map_camera"][led]).any((1, 2))
        rows, led = rows[has_moved], led[has_moved]
        back, closed = (T_now_then @ scaled(state["T_map_camera"][led], unit) for state in (before, after))
        scale_factor = before["scale"][led] / after["scale"][led]
        self._map.move_keyframes(rows, back @ scaled(np.linalg.inv(closed) @ poses[rows], scale_factor), scale_factor)
        was_joined = before["submap"][led] != after["submap"][led]
        for name in ("covariance", *_OF_SUBMAP):
            keyframes[name][rows[was_joined]] = before[name][led[was_joined]]
