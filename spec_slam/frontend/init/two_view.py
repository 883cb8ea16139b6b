"""The motion between two views of one camera, up to scale."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import block_diag

from spec_slam.geometry.camera import at_unit_depth
from spec_slam.geometry.poses import Array, fit_rigid, from_twist, make_pose, scaled, to_twist
from spec_slam.solvers.residuals import linearise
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

    `shares` say how far along the way each view is. Inverse depths are eliminated, each being a single number.
    """
    sights, inverse_depth = at_unit_depth(first), np.maximum(views.inverse_depth, _FARTHEST)
    poses = [from_twist(share * to_twist(views.T_second_first)) for share in shares]
    observations = np.zeros((len(later), len(first)), OBSERVATION)
    observations["ray"], observations["ray_covariance"] = later, [sigma**2, 0, sigma**2]
    for widening in _KERNELS:
        # Scaling a point by its inverse depth keeps its ray, and keeps distant points finite.
        parts = [
            linearise(sights @ pose[:3, :3].T + inverse_depth[:, None] * pose[:3, 3], seen)
            for pose, seen in zip(poses, observations, strict=True)
        ]
        residuals, by_pose = (np.array(each)[:, :, :2] for each in zip(*parts, strict=True))
        by_depth = np.einsum("vnij,vj->vni", by_pose[..., 3:], np.array(poses)[:, :3, 3])
        by_pose[..., 3:] *= inverse_depth[:, None, None]
        chi2 = (residuals**2).sum(2).mean(0)
        weights = 1 / (1 + chi2 / (2 * widening))
        depth_hessian = weights * (by_depth**2).sum((0, 2)) + 1e-3
        coupling = (
            (weights[:, None] * np.einsum("vnij,vni->vnj", by_pose, by_depth))
            .transpose(1, 0, 2)
            .reshape(len(first), -1)
        )
        depth_gradient = weights * (by_depth * residuals).sum((0, 2))
        rows = (by_pose * np.sqrt(weights)[:, None, None]).reshape(len(later), -1, 6)
        information = block_diag(*rows.transpose(0, 2, 1) @ rows) - coupling.T / depth_hessian @ coupling
        gradient = np.einsum("vnij,vni,n->vj", by_pose, residuals, weights).ravel() - coupling.T @ (
            depth_gradient / depth_hessian
        )
        step = -np.linalg.solve(information + np.eye(len(gradient)), gradient)  # the damping also holds the scale
        poses = [from_twist(twist) @ pose for twist, pose in zip(step.reshape(-1, 6), poses, strict=True)]
        inverse_depth = np.maximum(inverse_depth - (depth_gradient + coupling @ step) / depth_hessian, _FARTHEST)
    pose = scaled(poses[-1], 1 / np.linalg.norm(poses[-1][:3, 3]))
    return _triangulated(first, later[-1], pose, 3 * sigma), float(np.log1p(chi2 / 2).mean())
