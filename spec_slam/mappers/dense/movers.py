"""Takes passers-by out of a scan, without a detector: things that other views see through, and none sees again."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.dense.gaps import grown
from spec_slam.mappers.dense.scan import Scan
from spec_slam.types.snapshot import Snapshot
from spec_slam.uncertainty.trust import depth_is_faulty

_LOWEST_M, _WIDEST_M, _EDGE_SHARE, _STRIDE = 0.05, 1.5, 0.06, 7
_MARGIN_M, _LEAST_POINTS = 0.06, 5
_SEEN_THROUGH, _SEEN_AGAIN = 0.3, 0.5  # of the points that a view can judge


class Witness(NamedTuple):
    camera: Camera
    inverse_depth_per_m: Array
    nearest_per_m: Array
    """Around each pixel, so that a ray beside a thin thing does not count as one through it."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Witness":
        inverse = snapshot.dense_inverse_depth_per_m()
        is_sound = (inverse > 0) & ~depth_is_faulty(snapshot.mask()[1])
        return cls(snapshot.camera, inverse, cv2.dilate(inverse, np.ones((5, 5), np.uint8)) * is_sound)


def remove_movers(scan: Scan, witnesses: Sequence[tuple[Witness, Array]]) -> None:
    """Each witness comes with its T_map_camera."""
    if not scan.floor.any():
        return
    depth_m = scan.depth_m
    is_edge = cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > _EDGE_SHARE * depth_m**1.5
    standing = (depth_m > 0) & ~scan.is_floor & (scan.heights_m(depth_m) > _LOWEST_M)
    count, labels, stats, _ = cv2.connectedComponentsWithStats((standing & ~is_edge).view(np.uint8), connectivity=4)
    sampled = np.flatnonzero(labels)[::_STRIDE]
    things, points = labels.flat[sampled], scan.rays.reshape(-1, 3)[sampled] * depth_m.flat[sampled][:, None]
    sizes = np.bincount(things, minlength=count)
    widths_m = stats[:, 2] / scan.camera.fx * np.bincount(things, points[:, 2], count) / np.maximum(sizes, 1)
    things, points = (each[widths_m[things] < _WIDEST_M] for each in (things, points))
    is_gone, is_still = np.zeros((2, count), bool)
    for witness, pose in witnesses:
        there = transform(invert(pose) @ scan.T_map_camera, points.astype(float))
        pixels = witness.camera.project(there)
        shown = witness.camera.contains(pixels)
        (x, y), z = pixels[shown].round().astype(int).T, there[shown, 2]
        margin_m = _MARGIN_M + scan.noise_per_m * (z**2 + points[shown, 2] ** 2)
        nearest, read = witness.nearest_per_m[y, x], witness.inverse_depth_per_m[y, x]
        through = np.bincount(things[shown], (nearest > 0) & (nearest * (z + margin_m) < 1), count)
        again = np.bincount(things[shown], np.abs(read * z - 1) < read * margin_m, count)
        is_gone |= through > np.maximum(_SEEN_THROUGH * (through + again), _LEAST_POINTS)
        is_still |= (again > _SEEN_AGAIN * sizes) & (through < _SEEN_THROUGH / 3 * again)
    if (is_gone & ~is_still).any():
        depth_m[grown((is_gone & ~is_still)[labels.astype(int)], 3) & ~scan.is_floor] = 0
