"""What one snapshot says about one object: points on it, rays that meet it, and rays that pass it by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.shape.free_space import UNBOUNDED, FreeSpace
from spec_slam.types.snapshot import Snapshot
from spec_slam.uncertainty.trust import depth_is_faulty

_POINTS, _HITS, _PASSES = 400, 150, 500
_EDGE_PX, _HULL_ERROR = 3, 0.02
COLOURS = 8 * 16 * 16


class Detection(NamedTuple):
    """In a snapshot's colour image."""

    category: str
    score: float
    box_px: tuple[float, float, float, float]
    """Left, top, right and bottom."""
    mask: Array | None = None
    """True on the object. Without it, one is made from the box and the depth."""


Detect = Callable[[Array], Sequence[Detection]]
"""Takes an RGB image."""


class Outline(NamedTuple):
    """At the depth's resolution. A pixel in neither mask is undecided."""

    inside: Array
    outside: Array
    planes: list[Array]
    """Of what is around it."""
    noise_per_m: float
    """Of the readings on those."""


class Readings:
    def __init__(self, snapshot: Snapshot) -> None:
        (self.view_dependence, depth_fault), inverse = snapshot.mask(), snapshot.inverse_depth_per_m()
        self.rays, self.noise_per_m, self.is_sparse = snapshot.rays(), snapshot.noise_per_m, snapshot.is_sparse
        self.inverse_depth_per_m = inverse if self.is_sparse else inverse * ~depth_is_faulty(depth_fault)
        self.camera, self.focal_px = snapshot.camera, snapshot.camera.focal_px
        lightness, a, b = cv2.split(cv2.cvtColor(snapshot.rgb(), cv2.COLOR_RGB2Lab).astype(np.int32))
        self.colours = lightness // 32 * 256 + np.clip((a - 60) // 8, 0, 15) * 16 + np.clip((b - 60) // 8, 0, 15)

    def mask_of(self, detection: Detection) -> Array:
        assert detection.mask is not None
        return cv2.resize(detection.mask.astype(np.float32), self.rays.shape[1::-1], interpolation=cv2.INTER_AREA) > 0.5


@dataclass(frozen=True)
class Sighting:
    """In the snapshot's camera frame and unit. Rows are in random order, so that any first few are a fair sample."""

    snapshot_id: int
    category: str
    score: float
    points: Array
    sigmas: Array
    hits: Array
    """Directions within its outline, with z = 1."""
    passes: Array
    """The far ends of rays through empty space."""
    retreats: Array
    """For each of those, the shortest way from its end into the outline."""
    free_space: FreeSpace
    planes: list[Array]
    is_masked: bool
    """Its detection came with a mask."""
    is_whole: bool
    """The image's edge does not cut it off."""
    pixel_rad: float


def sight(
    snapshot_id: int, detection: Detection, outline: Outline, readings: Readings, hull: Array | None = None
) -> Sighting:
    """`hull` has points to take the place of its readings."""
    rng, inverse, rays = np.random.default_rng(0), readings.inverse_depth_per_m, readings.rays

    def sample(pixels: Array, count: int) -> tuple[Array, ...]:
        found = np.flatnonzero(pixels)
        return np.unravel_index(rng.choice(found, min(count, len(found)), replace=False), pixels.shape)

    inverse = inverse if hull is None else inverse * ~outline.inside
    on_it = sample(outline.inside & (inverse > 0), _POINTS)
    depths = 1 / inverse[on_it]
    # Glare is noise here too.
    sigmas = outline.noise_per_m * depths**2 * (1 + 2 * readings.view_dependence[on_it] ** 2)
    size_px = np.ptp(np.reshape(detection.box_px, (2, 2)), axis=0).max() / 2
    distance_px = cv2.distanceTransform(outline.outside.view(np.uint8), cv2.DIST_L2, 3)
    # A ray with no reading may end on something in front, but seldom in most views.
    passing = distance_px > 1
    close, around = (sample(passing & (distance_px < share * size_px + 3), _PASSES // 3) for share in (0.05, 0.5))
    passes = tuple(rng.permutation(np.hstack([close, around, np.array(on_it)[:, : _PASSES // 3]]), axis=1))
    reaches = 1 / np.maximum(inverse + 3 * outline.noise_per_m * (inverse > 0), 1 / UNBOUNDED)
    ends = reaches[passes]
    edge = rays[~outline.outside & (cv2.dilate(outline.outside.view(np.uint8), np.ones((3, 3), np.uint8)) > 0)]
    retreats = edge[KDTree(edge).query(rays[passes])[1]] - rays[passes] if len(edge) else 0 * rays[passes]
    retreats[outline.inside[passes]] = 0  # these only say that nothing hides its own points
    rim = outline.inside & (cv2.erode(outline.inside.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)
    hits = rng.permutation(np.vstack([rays[sample(pixels, _HITS // 2)] for pixels in (rim, outline.inside)]))
    box_px = np.reshape(detection.box_px, (2, 2)) / 2
    margins_px = *box_px[0], *(inverse.shape[::-1] - box_px[1])
    return Sighting(
        snapshot_id,
        detection.category,
        detection.score,
        rays[on_it] * depths[:, None] if hull is None else hull,
        sigmas if hull is None else _HULL_ERROR * hull[:, 2],
        hits,
        rays[passes] * ends[:, None],
        retreats * ends[:, None],
        FreeSpace.of(readings.camera, reaches * (outline.outside | (outline.inside & (inverse > 0))), box_px),
        outline.planes,
        detection.mask is not None,
        min(margins_px) >= _EDGE_PX,
        1 / readings.focal_px,
    )
