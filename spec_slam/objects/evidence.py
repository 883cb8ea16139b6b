"""An object's sightings, pooled in the map frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spec_slam.core.geometry import Array, transform
from spec_slam.objects.sighting import Sighting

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
    supports_m: Array
    """The heights of level planes around it."""
    cameras_m: Array
    pixel_rad: float
    worth: float
    """Relative to one view with a true mask."""

    @cached_property
    def extent_m(self) -> float:
        return float(np.ptp(trimmed_bounds(self.points_m), axis=0).max())

    @classmethod
    def of(cls, sightings: Sequence[Sighting], poses: Mapping[int, Array]) -> Self:
        """A pose is T_map_camera times the snapshot's unit."""
        rng, supports_m, (rows, hits, passes) = np.random.default_rng(0), [], (list[Array]() for _ in range(3))
        for seen in sightings:
            pose = poses[seen.snapshot_id]
            unit_m, points_m = np.linalg.norm(pose[:3, 0]), transform(pose, seen.points)
            rows.append(np.column_stack([points_m, unit_m * seen.sigmas]))
            for pool, vectors in ((hits, (seen.hits, 0 * seen.hits)), (passes, (seen.passes, seen.retreats))):
                pool.append(np.stack(np.broadcast_arrays(pose[:3, 3], *(vectors @ pose[:3, :3].T)), axis=1))
            for plane in (pose[:3, :3] @ plane / unit_m**2 for plane in seen.planes):
                if len(points_m) and -plane[2] > _LEVEL_COSINE * np.linalg.norm(plane):
                    beside_m = points_m[:, :2].mean(0) - pose[:2, 3]
                    supports_m.append(pose[2, 3] + (1 - plane[:2] @ beside_m) / plane[2])
        points, *rays = (rng.permutation(np.concatenate(pool)) for pool in (rows, hits, passes))
        worth = float(np.sqrt(sum(1 if seen.is_masked else _BOX_WORTH for seen in sightings)))
        cameras_m = np.array([poses[seen.snapshot_id][:3, 3] for seen in sightings])
        return cls(
            points[:, :3],
            points[:, 3],
            rays[0],
            rays[1],
            np.array(supports_m),
            cameras_m,
            sightings[0].pixel_rad,
            worth,
        )


def trimmed_bounds(points_m: Array) -> Array:
    return np.quantile(points_m, [0.015, 0.985], axis=0)
