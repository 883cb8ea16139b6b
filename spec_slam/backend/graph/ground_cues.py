"""What the ground in view tells without an IMU: which way is down, and a single camera's scale."""

from collections import deque

import numpy as np

from spec_slam.backend.graph import gauge
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.snapshots import down_by_floor
from spec_slam.geometry.planes import fit_ground
from spec_slam.geometry.poses import invert, transform
from spec_slam.uncertainty.trust import slide_px2, trust

_MAX_SCALE_SIGMA, _DRIFTED = 0.05, 0.02
_MIN_HEIGHTS, _HEIGHTS = 3, 30
_OVERLAP = 12  # keyframes
_TILTED_RAD = 0.015
_MIN_SUPPORT, _STEEPEST_COSINE = 20.0, 0.7


class GroundCues:
    def __init__(self, world: Map, camera_height_m: float) -> None:
        self._map, self._camera_height_m, self._segment = world, camera_height_m, -1
        self._heights: deque[tuple[int, float]] = deque(maxlen=_HEIGHTS)

    def update(self, final: bool = False) -> None:
        keyframes = self._map.keyframes
        if keyframes["segment"][-1] != self._segment:
            self._segment = int(keyframes["segment"][-1])
            self._heights.clear()
        if self._camera_height_m and not keyframes["ranged"][-1]:
            self._use_height()
        if len(self._map.snapshots) and not keyframes["level"][-1]:
            # Small tilts wait, since each change rebuilds the mesh.
            down = down_by_floor(self._map, keyframes["submap"][-1])
            if down is not None and (final or -down[2] < np.cos(_TILTED_RAD)):
                gauge.level(self._map, down)

    def _use_height(self) -> None:
        """As in DNet. A keyframe's landmarks are well ranged once two more have seen them."""
        keyframes, row = self._map.keyframes, len(self._map.keyframes) - 3
        if row >= 0 and keyframes["segment"][row] == self._segment and (height := self._height_of(row)):
            self._heights.append((int(keyframes["id"][row]), height / keyframes["scale"][row]))
        if len(self._heights) >= _MIN_HEIGHTS:
            ids, heights = map(np.array, zip(*self._heights, strict=True))
            typical = np.median(heights)
            sigma = float(np.median(np.abs(heights / typical - 1)))
            if sigma < _MAX_SCALE_SIGMA:
                first_id = ids[0] if len(ids) == _HEIGHTS else self._segment
                self._rescale(self._camera_height_m / (typical * keyframes["scale"][-1]), first_id, sigma / 2)

    def _height_of(self, row: int) -> float | None:
        """In map units."""
        world = self._map
        rows = world.landmarks_seen_by(np.array([row]))
        points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
        ranged = np.linalg.norm(world.landmarks["spread_m"][rows], axis=1) < 0.03 * points[:, 2]
        points, weights = points[ranged], trust(slide_px2(world.landmarks["evidence"][rows[ranged]]))
        plane = fit_ground(points, weights, _MIN_SUPPORT, _STEEPEST_COSINE)
        return None if plane is None else float(1 / np.linalg.norm(plane))

    def _rescale(self, scale_factor: float, first_id: int, sigma: float) -> None:
        """The whole sub-map at first. Later only the recent stretch, for drift, and only while no loop ties it down."""
        world, keyframes, members = self._map, self._map.keyframes, gauge.current_submap(self._map)
        covers_all = keyframes["segment"][members[0]] == self._segment and first_id <= keyframes["submap"][-1]
        if covers_all or not keyframes["metric"][-1]:
            if gauge.may_move(world):
                gauge.rescale(world, members, scale_factor)
            return
        members = members[(keyframes["segment"][members] == self._segment) & (keyframes["id"][members] >= first_id)]
        is_loose = world.neighbours(members).min() >= max(members[0] - _OVERLAP, world.frozen)
        if is_loose and abs(scale_factor - 1) >= max(_DRIFTED, 3 * sigma):
            gauge.rescale(world, members, scale_factor)
            across = np.isin(world.edges["second"], members) != np.isin(world.edges["first"], members)
            world.edges["log_scale"][across] += np.log(scale_factor) * np.where(
                np.isin(world.edges["second"][across], members), 1, -1
            )
            world.measure_edges(np.flatnonzero(across))
