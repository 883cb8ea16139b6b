"""The motion between two views of one camera, up to scale."""

from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.core.camera import points_at
from spec_slam.core.geometry import Array, fit_rigid, make_pose

_TOLERANCE_PX = 1.5


@dataclass(frozen=True)
class TwoViews:
    T_second_first: Array
    inverse_depth: Array
    """In the first view, per baseline."""
    parallax_rad: Array
    fits: Array


def explanations(first: Array, second: Array, focal_px: float) -> list[TwoViews]:
    """Best first. A plane has two that fit equally well, and the essential matrix alone would pick one by chance."""
    tolerance, motions = _TOLERANCE_PX / focal_px, []
    essential, _ = cv2.findEssentialMat(first, second, np.eye(3), cv2.USAC_ACCURATE, 0.999, tolerance / 2)
    if essential is not None:
        *rotations, translation = cv2.decomposeEssentialMat(essential[:3])
        motions += [(rotation, sign * translation) for rotation in rotations for sign in (1, -1)]
    homography, _ = cv2.findHomography(first, second, cv2.USAC_ACCURATE, tolerance)
    if homography is not None:
        motions += zip(*cv2.decomposeHomographyMat(homography, np.eye(3))[1:3], strict=True)
    poses = (
        make_pose(rotation, shift.ravel() / np.linalg.norm(shift))
        for rotation, shift in motions
        if np.linalg.norm(shift) > 1e-6
    )
    return sorted((_triangulated(first, second, pose, tolerance) for pose in poses), key=lambda each: -each.fits.sum())


def unexplained_by_turning_rad(first: Array, second: Array) -> Array:
    before, after = _bearings(first), _bearings(second)
    rotation = fit_rigid(np.vstack([before, -before]), np.vstack([after, -after]))[:3, :3]
    return np.linalg.norm(before @ rotation.T - after, axis=1)


def _bearings(rays: Array) -> Array:
    points = points_at(rays, np.ones(len(rays)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _triangulated(first: Array, second: Array, T_second_first: Array, tolerance: float) -> TwoViews:
    turned, after = points_at(first, np.ones(len(first))) @ T_second_first[:3, :3].T, _bearings(second)
    across, along = np.cross(after, turned), np.cross(after, T_second_first[:3, 3])
    inverse_depth = np.maximum(-(across * along).sum(1) / ((along * along).sum(1) + 1e-12), 0)
    seen = turned + inverse_depth[:, None] * T_second_first[:3, 3]
    fits = np.linalg.norm(seen / np.linalg.norm(seen, axis=1, keepdims=True) - after, axis=1) < tolerance
    return TwoViews(
        T_second_first, inverse_depth, np.linalg.norm(across, axis=1) / np.linalg.norm(turned, axis=1), fits
    )
