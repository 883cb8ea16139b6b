"""The motion between two views of one camera, up to scale."""

from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.geometry.camera import at_unit_depth
from spec_slam.geometry.poses import Array, fit_rigid, from_twist, make_pose, scaled, to_twist
from spec_slam.solvers.residuals import linearise, squared_lengths
from spec_slam.solvers.schur import Linearisation, solve_jointly, solve_points
from spec_slam.types.messages import OBSERVATION

_TOLERANCE_PX = 1.5
_FARTHEST = 1e-4
_KERNELS = (30, 10, 3, 1, 1, 1, 1)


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
    points = at_unit_depth(rays)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _triangulated(first: Array, second: Array, T_second_first: Array, tolerance: float) -> TwoViews:
    turned, after = at_unit_depth(first) @ T_second_first[:3, :3].T, _bearings(second)
    across, along = np.cross(after, turned), np.cross(after, T_second_first[:3, 3])
    inverse_depth = np.maximum(-(across * along).sum(1) / ((along * along).sum(1) + 1e-12), 0)
    seen = turned + inverse_depth[:, None] * T_second_first[:3, 3]
    fits = np.linalg.norm(seen / np.linalg.norm(seen, axis=1, keepdims=True) - after, axis=1) < tolerance
    return TwoViews(
        T_second_first, inverse_depth, np.linalg.norm(across, axis=1) / np.linalg.norm(turned, axis=1), fits
    )


def refined(
    views: TwoViews, first: Array, later: list[Array], shares: list[float], sigma: float
) -> tuple[TwoViews, float]:
    """Bundle adjustment over several views, the second view last, and its robust cost.

    `shares` say how far along the way each view is.
    """
    sights, inverse_depth = at_unit_depth(first), np.maximum(views.inverse_depth, _FARTHEST)
    poses = [from_twist(share * to_twist(views.T_second_first)) for share in shares]
    observations = np.zeros((len(later), len(first)), OBSERVATION)
    observations["ray"], observations["ray_covariance"] = later, [sigma**2, 0, sigma**2]
    view, point = np.divmod(np.arange(observations.size), len(first))
    for widening in _KERNELS:
        # Scaling a point by its inverse depth keeps its ray, and keeps distant points finite.
        parts = [
            linearise(sights @ pose[:3, :3].T + inverse_depth[:, None] * pose[:3, 3], seen)
            for pose, seen in zip(poses, observations, strict=True)
        ]
        residuals, by_pose = (np.concatenate(each) for each in zip(*parts, strict=True))
        by_point = np.zeros((len(point), 3, 3))  # inverse depth is a point's only unknown
        by_point[..., 0] = np.einsum("nij,nj->ni", by_pose[..., 3:], np.array(poses)[view, :3, 3])
        by_pose[..., 3:] *= inverse_depth[point, None, None]
        chi2 = squared_lengths(residuals).reshape(len(later), -1).mean(0)
        weights = np.tile(1 / (1 + chi2[point, None] / (2 * widening)), 3)
        system = Linearisation(point, residuals, weights, by_pose, by_point)
        # The poses' damping also holds the scale.
        alone = solve_points(system, np.full(len(first), 1e-3))
        twists, steps, _ = solve_jointly(system, alone, np.arange(len(point)), view, np.ones((len(later), 6)))
        poses = [from_twist(twist) @ pose for twist, pose in zip(twists, poses, strict=True)]
        inverse_depth = np.maximum(inverse_depth + steps[:, 0], _FARTHEST)
    pose = scaled(poses[-1], 1 / np.linalg.norm(poses[-1][:3, 3]))
    return _triangulated(first, later[-1], pose, 3 * sigma), float(np.log1p(chi2 / 2).mean())
