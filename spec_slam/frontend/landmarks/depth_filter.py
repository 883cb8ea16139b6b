"""A depth filter for landmarks that began without depth. It runs until the back end can triangulate them."""

import numpy as np

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.residuals import linearise

_UNSURE_SHARE = 0.05  # of the range
_POSE_ERROR_PX = 0.7


def update_depth_filters(
    landmarks: Array, rows: Array, observations: Array, T_landmarks_camera: Array, focal_px: float
) -> None:
    """One filter update for each of those rows, in inverse range."""
    points = transform(invert(T_landmarks_camera), landmarks["position_m"][rows])
    spread_m = landmarks["spread_m"][rows] @ T_landmarks_camera[:3, :3]
    outward = np.einsum("ni,ni->n", spread_m, points) / np.einsum("ni,ni->n", points, points)
    if not (unsure := outward > _UNSURE_SHARE).any():
        return
    rows, outward, observations = rows[unsure], outward[unsure], observations[unsure]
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
