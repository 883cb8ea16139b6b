"""Narrows the range of landmarks that began without depth, frame by frame, until the back end can triangulate them."""

import numpy as np

from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.pose_estimate import Fix
from spec_slam.solvers.residuals import linearise

_UNSURE_SHARE = 0.05  # of the range
_POSE_ERROR_PX = 0.7


def narrow_ranges(local_map: LocalMap, fix: Fix, focal_px: float) -> None:
    """One filter update each, in inverse range."""
    landmarks, points = local_map.landmarks, fix.points
    spread_m = landmarks["spread_m"][fix.rows] @ fix.T_odom_camera[:3, :3]
    outward = np.einsum("ni,ni->n", spread_m, points) / np.einsum("ni,ni->n", points, points)
    unsure = fix.inliers & (outward > _UNSURE_SHARE)
    if not unsure.any():
        return
    rows, outward = fix.rows[unsure], outward[unsure]
    observations = fix.observations[unsure]
    observations["ray_covariance"][:, ::2] += (_POSE_ERROR_PX / focal_px) ** 2
    residuals, jacobians = linearise(points[unsure], observations)
    slope = np.einsum("nij,nj->ni", jacobians[:, :2, 3:], spread_m[unsure])
    # Frames from one place all err alike, so a range is only as sure as the widest baseline so far makes it.
    information = np.maximum((slope * slope).sum(1), 1)
    deviations = -(slope * residuals[:, :2]).sum(1) * (information - 1) / information**2
    growth = 1 / np.clip(1 - deviations * outward, 0.3, 3)
    landmarks["position_m"][rows] += landmarks["spread_m"][rows] * ((growth - 1) / outward)[:, None]
    landmarks["spread_m"][rows] *= np.minimum(growth**2 / np.sqrt(information), growth)[:, None]
    landmarks["axes_m"][rows] *= growth[:, None, None]
