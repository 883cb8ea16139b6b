"""Checks a placed object against every snapshot that should show it, also those in which nothing was detected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.objects.sighting import Detection, Readings

_STRIDE_PX, _POINTS, _SAME_DEPTH = 3, 200, 0.05
_IN_VIEW, _UNHIDDEN, _LEAST_SIZE_PX = 0.6, 0.5, 14
_MATCH, _SEEN_THROUGH, _STRIKES = 0.4, 0.75, 3


@dataclass(frozen=True)
class VisibilityCheck:
    camera: Camera
    inverse_depth_per_m: Array
    """Coarse, and zero for a single camera."""
    boxes_px: dict[str, list[Array]]
    masks: dict[str, Array]
    """As coarse, of all the objects of each category."""

    @classmethod
    def of(cls, readings: Readings, detections: Sequence[Detection]) -> Self:
        boxes_px: dict[str, list[Array]] = {}
        masks, cells = dict[str, Array](), np.s_[_STRIDE_PX // 2 :: _STRIDE_PX, _STRIDE_PX // 2 :: _STRIDE_PX]
        for detection in detections:
            if detection.mask is not None:
                masks[detection.category] = masks.get(detection.category, False) | readings.mask_of(detection)[cells]
            boxes_px.setdefault(detection.category, []).append(np.reshape(detection.box_px, (2, 2)) / 2)
        coarse = (readings.inverse_depth_per_m[cells] * (not readings.is_sparse)).astype(np.float16)
        return cls(readings.camera, coarse, boxes_px, masks)

    def shows(self, category: str, points: Array) -> Array:
        return self.camera.contains(self.camera.project(points)) & (category in self.masks)

    def votes(self, category: str, points: Array) -> tuple[Array, Array, Array]:
        """The points that lie in a mask of that category; in space that is empty; and on something else."""
        shown = self.camera.contains(pixels := self.camera.project(points))
        cells, votes = self._cells(pixels[shown]), np.zeros((3, len(points)), bool)
        nearness = self.inverse_depth_per_m[cells] * points[shown, 2]
        is_masked = self.masks[category][cells] if category in self.masks else np.zeros(len(nearness), bool)
        is_empty = (nearness > 0) & (nearness < 1 - _SAME_DEPTH)
        votes[:, shown] = (
            is_masked & ~is_empty,
            is_empty & ~is_masked,
            ~is_masked & (np.abs(nearness - 1) < _SAME_DEPTH),
        )
        return votes[0], votes[1], votes[2]

    def _cells(self, pixels: Array) -> tuple[Array, ...]:
        last = np.subtract(self.inverse_depth_per_m.shape[::-1], 1)
        return tuple(np.minimum(pixels // _STRIDE_PX, last).astype(int).T[::-1])

    def visibility(self, category: str, points: Array) -> tuple[bool, bool]:
        """Whether an object with these points is in plain view, and whether a detection matches it."""
        shown = self.camera.contains(pixels := self.camera.project(points), _STRIDE_PX / 2)
        if shown.sum() < 3:
            return False, False
        pixels, depths = pixels[shown], points[shown, 2]
        unhidden = self.inverse_depth_per_m[self._cells(pixels)] * (depths - 0.5 * np.ptp(depths)) < 1.05
        boxes = [np.array([each.min(0), each.max(0)]) for each in (pixels, pixels[unhidden]) if len(each)]
        is_large = np.ptp(pixels, axis=0).min() > _LEAST_SIZE_PX
        is_plain = is_large and shown.mean() > _IN_VIEW and unhidden.mean() > _UNHIDDEN
        detected = self.boxes_px.get(category, ())
        return is_plain, any(_overlap(ours, theirs) > _MATCH for ours in boxes for theirs in detected)


def confirmations(
    category: str, points_m: Array, checks: Mapping[int, VisibilityCheck], poses: Mapping[int, Array]
) -> tuple[int, int]:
    """How many snapshots have a detection that matches, and how many should have one and do not."""
    points_m, matches, misses = points_m[:: len(points_m) // _POINTS + 1], 0, 0
    for key, check in checks.items():
        is_plain, is_matched = check.visibility(category, transform(np.linalg.inv(poses[key]), points_m))
        matches, misses = matches + is_matched, misses + (is_plain and not is_matched)
    return matches, int(misses)


def is_gone(category: str, points_m: Array, checks: Mapping[int, VisibilityCheck], poses: Mapping[int, Array]) -> bool:
    """The newest views that show its place find nothing there, and see through it. `poses` are oldest first."""
    points_m, strikes = points_m[:: len(points_m) // _POINTS + 1], 0
    for key in (each for each in reversed(list(poses)) if each in checks):
        is_plain, is_matched = checks[key].visibility(
            category, points := transform(np.linalg.inv(poses[key]), points_m)
        )
        if is_matched or (is_plain and checks[key].votes(category, points)[1].mean() < _SEEN_THROUGH):
            return False
        if (strikes := strikes + is_plain) >= _STRIKES:
            return True
    return False


def _overlap(a: Array, b: Array) -> float:
    """Intersection over union."""
    shared = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return float(shared / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - shared + 1e-9))
