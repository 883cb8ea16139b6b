"""An object's sightings, pooled in the map frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.objects.shape.free_space import FreeSpace
from spec_slam.mappers.objects.sighting import Sighting

_BOX_WORTH = 0.03  # an outline that was made from a box takes in much that is not the object
_LEVEL_COSINE = np.cos(0.2)


@dataclass(frozen=True)
class Evidence:
    """Rows are in random order."""

    points_m: Array
    sigmas_m: Array
    hits: Array
    """Each ray is its start, a step of one unit of depth, and zero."""
    passes: Array
    """Each ray is its start, the step to its end, and the way from there into the outline."""
    free_spaces: list[tuple[FreeSpace, Array]]
    """Each with the transform from the map to its camera."""
    supports_m: Array
    """The heights of level planes around it."""
    cameras_m: Array
    pixel_rad: float
    worth: float
    """Relative to one view with a true mask."""
    floor_m: float | None = None
    """The height on which it is known to stand."""

    @cached_property
    def extent_m(self) -> float:
        return float(np.ptp(trimmed_bounds(self.points_m), axis=0).max())

    def is_empty(self, points_m: Array) -> Array:
        """One view in three must have seen through a point, since mirrors read too deep."""
        votes = [free_space.votes(transform(T_camera_map, points_m)) for free_space, T_camera_map in self.free_spaces]
        return np.asarray(3 * np.sum(votes, axis=0) >= len(votes))

    @classmethod
    def of(cls, sightings: Sequence[Sighting], poses: Mapping[int, Array]) -> Self:
        """A pose is T_map_camera times the snapshot's unit."""
        rows, hits, passes, supports_m = [], [], [], []
        for seen in sightings:
            pose = poses[seen.snapshot_id]
            points_m = transform(pose, seen.points)
            rows.append(np.column_stack([points_m, np.linalg.norm(pose[:3, 0]) * seen.sigmas]))
            hits.append(_rays(pose, seen.hits, np.zeros_like(seen.hits)))
            passes.append(_rays(pose, seen.passes, seen.retreats))
            supports_m += _level_heights_m(pose, seen.planes, points_m)
        rng = np.random.default_rng(0)
        points, all_hits, all_passes = (rng.permutation(np.concatenate(pool)) for pool in (rows, hits, passes))
        return cls(
            points_m=points[:, :3],
            sigmas_m=points[:, 3],
            hits=all_hits,
            passes=all_passes,
            free_spaces=[(seen.free_space, np.linalg.inv(poses[seen.snapshot_id])) for seen in sightings],
            supports_m=np.array(supports_m),
            cameras_m=np.array([poses[seen.snapshot_id][:3, 3] for seen in sightings]),
            pixel_rad=sightings[0].pixel_rad,
            worth=float(np.sqrt(sum(1 if seen.is_masked else _BOX_WORTH for seen in sightings))),
        )


def trimmed_bounds(points_m: Array) -> Array:
    return np.quantile(points_m, [0.015, 0.985], axis=0)


def spread(points: Array) -> float:
    """The diagonal of a box that they would fill evenly."""
    return float(np.sqrt(12 * points.var(0).sum())) + 1e-6


def _rays(pose: Array, steps: Array, retreats: Array) -> Array:
    return np.stack(np.broadcast_arrays(pose[:3, 3], steps @ pose[:3, :3].T, retreats @ pose[:3, :3].T), axis=1)


def _level_heights_m(pose: Array, planes: list[Array], points_m: Array) -> list[float]:
    """Of the planes that are level, under or over the middle of the points."""
    if not len(points_m):
        return []
    unit_m, beside_m = np.linalg.norm(pose[:3, 0]), points_m[:, :2].mean(0) - pose[:2, 3]
    turned = (pose[:3, :3] @ plane / unit_m**2 for plane in planes)
    levels = (plane for plane in turned if -plane[2] > _LEVEL_COSINE * np.linalg.norm(plane))
    return [pose[2, 3] + (1 - plane[:2] @ beside_m) / plane[2] for plane in levels]
