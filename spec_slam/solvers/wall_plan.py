"""The tall, still things in the floor plan: walls, pillars and posts. Each view gives one planar scan of them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, transform

RANGE_M, CELL_M = 5.0, 0.05
_BAND_M = 1.0, 2.2  # above most furniture, and beneath lintels
_LEAST_PX, _AGREEING = 3, 0.6
_TANGENT_POINTS, _BESIDE_RAD = 45, 0.01


class WallScan(NamedTuple):
    """One point for each column of the image."""

    points_m: Array
    """In the camera frame. Where nothing was hit, it is far along the ray."""
    noise_per_m: float

    @classmethod
    def of(cls, rays: Array, inverse: Array, noise_per_m: float, down: Array, camera_height_m: float) -> "WallScan":
        """From a grid of rays, and the inverse depth along each."""
        rise = -(rays @ down.astype(np.float32))
        reach_m = np.where(inverse > 0, 1 / np.maximum(inverse, 1e-3), RANGE_M)
        heights_m = camera_height_m + rise * np.minimum(reach_m, RANGE_M)
        in_band = (heights_m > _BAND_M[0]) & (heights_m < _BAND_M[1])
        counts, columns = in_band.sum(0), np.arange(inverse.shape[1])
        rows = np.argsort(np.where(in_band, inverse, np.inf), axis=0)[counts // 2, columns]
        middle = inverse[rows, columns]
        agreeing = (in_band & (np.abs(inverse - middle) < 0.1 * middle + 3 * noise_per_m)).sum(0)
        known = (counts >= _LEAST_PX) & ((agreeing > _AGREEING * counts) | (middle < 1 / RANGE_M))
        depth_m = 1 / np.maximum(middle, 0.5 / RANGE_M)
        return cls((rays[rows, columns] * depth_m[:, None])[known], noise_per_m)


class WallPlan:
    def __init__(self, scans: Sequence[WallScan], poses: Sequence[Array]) -> None:
        self._scans = [_Polar.of(*each) for each in zip(scans, poses, strict=True) if len(each[0].points_m)]
        self._origins_m = np.reshape([each.origin_m for each in self._scans], (-1, 2))
        ends = [each.origin_m + each.offsets_m[each.ranges_m < RANGE_M] for each in self._scans]
        points_m = np.vstack([np.zeros((0, 2)), *ends])
        _, cells, counts = np.unique(np.floor(points_m / CELL_M) @ [1, 1j], return_inverse=True, return_counts=True)
        points_m = np.column_stack([np.bincount(cells, axis) for axis in points_m.T]) / counts[:, None]
        hits, passes = self.votes(points_m)
        is_solid = (hits > passes) & (hits > 1)
        self.points_m, self.weights = points_m[is_solid], counts[is_solid]
        rays = np.exp(
            1j
            * np.angle(
                np.concatenate(
                    [[], *((end - scan.origin_m) @ [1, 1j] for end, scan in zip(ends, self._scans, strict=True))]
                )
            )
        )
        self.sights = (np.bincount(cells, rays.real) + 1j * np.bincount(cells, rays.imag))[is_solid]
        """The direction in which each point was seen, as a complex number. It tells a thin wall's faces apart."""
        self._tangents = np.concatenate([np.zeros(0), *(_tangents(each) for each in ends)])

    def votes(self, points_m: Array) -> Array:
        """How many scans ended at each point, and how many passed through it."""
        votes, tree = np.zeros((2, len(points_m)), int), KDTree(points_m)
        is_near = tree.query(self._origins_m, distance_upper_bound=RANGE_M)[0] < RANGE_M
        for scan in compress(self._scans, is_near):
            near = np.array(tree.query_ball_point(scan.origin_m, RANGE_M), int)
            votes[:, near] += scan.votes(points_m[near])
        return votes

    def outlines_m(self, margin_m: float) -> list[Array]:
        """For each scan, a polygon of free space that keeps this far from what it hit."""
        outlines_m = []
        for scan in self._scans:
            reach_m = np.clip(minimum_filter1d(scan.ranges_m, 5) - margin_m, 0, RANGE_M)
            outlines_m.append(scan.origin_m + np.vstack([scan.offsets_m * (reach_m / scan.ranges_m)[:, None], [0, 0]]))
        return outlines_m

    def directions_rad(self) -> list[float]:
        """Those along which many walls run, up to a quarter turn."""
        left, directions = self._tangents, []
        while len(left) > 0.1 * len(self._tangents):
            counts = np.bincount(np.degrees(left).astype(int) % 90, minlength=90)
            direction = np.radians(np.argmax(counts + np.roll(counts, 1) + np.roll(counts, -1)) + 0.5)
            for _ in range(3):
                errors = (left - direction + np.pi / 4) % (np.pi / 2) - np.pi / 4
                direction += np.median(errors[np.abs(errors) < 0.05])
            if (np.abs(errors) < 0.05).sum() < 0.1 * len(self._tangents):
                break
            directions.append(float(direction))
            left = left[np.abs(errors) > 0.15]
        return directions


class _Polar(NamedTuple):
    origin_m: Array
    heading: complex
    offsets_m: Array
    bearings_rad: Array
    ranges_m: Array
    noise_per_m: float

    @classmethod
    def of(cls, scan: WallScan, T_map_camera: Array) -> "_Polar":
        offsets_m = (transform(T_map_camera, scan.points_m) - T_map_camera[:3, 3])[:, :2]
        flat = offsets_m @ [1, 1j]
        heading = flat[len(flat) // 2]
        order = np.argsort(bearings_rad := np.angle(flat / heading))
        ranges_m = np.abs(flat[order])
        return cls(T_map_camera[:2, 3], heading, offsets_m[order], bearings_rad[order], ranges_m, scan.noise_per_m)

    def votes(self, points_m: Array) -> Array:
        flat = (points_m - self.origin_m) @ [1, 1j]
        bearings_rad, ranges_m = np.angle(flat / self.heading), np.abs(flat)
        at = self.bearings_rad.searchsorted(bearings_rad).clip(max=len(self.ranges_m) - 1)
        in_view, margin_m = (
            np.abs(self.bearings_rad[at] - bearings_rad) < _BESIDE_RAD,
            CELL_M + 2 * self.noise_per_m * ranges_m**2,
        )
        nearest_m = minimum_filter1d(self.ranges_m, len(self.ranges_m) // 60 | 3)[
            at
        ]  # so that a ray beside a post does not clear it
        is_hit = np.minimum(np.abs(self.ranges_m[at] - ranges_m), np.abs(nearest_m - ranges_m)) < margin_m
        return in_view & np.array([is_hit, nearest_m > ranges_m + 2 * margin_m])


def _tangents(points_m: Array) -> Array:
    """The directions of a scan's straight stretches, sampled evenly along them."""
    flat = points_m @ [1, 1j]
    flat = flat[:: len(flat) // _TANGENT_POINTS + 1]
    lengths_m = np.abs(np.diff(flat, prepend=flat[:1])).cumsum()
    flat = flat[np.unique(lengths_m // 0.25, return_index=True)[1]]
    before, after = flat[1:-1] - flat[:-2], flat[2:] - flat[1:-1]
    is_straight = (np.abs(np.angle(after * before.conj())) < 0.15) & (np.abs(before + after) < 1.2)
    return np.angle(before + after)[is_straight] % (np.pi / 2)
