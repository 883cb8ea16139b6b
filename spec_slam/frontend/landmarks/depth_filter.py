"""A depth filter for landmarks that began without depth. It runs until the back end can triangulate them."""

import numpy as np

from spec_slam.frontend.pose_estimate import PoseEstimate
from spec_slam.geometry.poses import Array
from spec_slam.solvers.residuals import linearise

_UNSURE_SHARE = 0.05  # of the range
_POSE_ERROR_PX = 0.7


def update_depth_filters(landmarks: Array, estimate: PoseEstimate, focal_px: float) -> None:
    """One filter update each, in inverse range."""
    points = estimate.points
    spread_m = landmarks["spread_m"][estimate.rows] @ estimate.T_odom_camera[:3, :3]
    outward = np.einsum("ni,ni->n", spread_m, points) / np.einsum("ni,ni->n", points, points)
    unsure = estimate.inliers & (outward > _UNSURE_SHARE)
    if not unsure.any():
        return
    rows, outward = estimate.rows[unsure], outward[unsure]
    observations = estimate.observations[unsure]
    observations["ray_covariance"][:, ::2] += (_POSE_ERROR_PX / focal_px) ** 2
    residuals, jacobians = linearise(points[unsure], observations)
    jacobian = np.einsum("nij,nj->ni", jacobians[:, :2, 3:], spread_m[unsure])
    # Nearby frames have correlated errors, so only the widest baseline so far adds information.
    information = np.maximum((jacobian * jacobian).sum(1), 1)
    deviations = -(jacobian * residuals[:, :2]).sum(1) * (information - 1) / information**2
    scale_factor = 1 / np.clip(1 - deviations * outward, 0.3, 3)
    landmarks["position_m"][rows] += landmarks["spread_m"][rows] * ((scale_factor - 1) / outward)[:, None]
    landmarks["spread_m"][rows] *= np.minimum(scale_factor**2 / np.sqrt(information), scale_factor)[:, None]
    landmarks["axes_m"][rows] *= scale_factor[:, None, None]
