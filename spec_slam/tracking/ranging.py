"""Narrows the range of landmarks that began without depth, frame by frame, until the back end can triangulate them."""

import numpy as np

from spec_slam.core.geometry import invert, transform
from spec_slam.core.residuals import linearise
from spec_slam.tracking.fix import Fix
from spec_slam.tracking.local_map import LocalMap

_UNSURE_SHARE = 0.05  # of the range
_FRAMES_PER_INDEPENDENT_VIEW = 4.0


def narrow_ranges(local_map: LocalMap, fix: Fix) -> None:
    """One Kalman update each, in inverse range."""
    landmarks, T_camera_odom = local_map.landmarks, invert(fix.T_odom_camera)
    points = transform(T_camera_odom, landmarks["position_m"][fix.rows])
    spread_m = landmarks["spread_m"][fix.rows] @ T_camera_odom[:3, :3].T
    outward = (spread_m * points).sum(1) / (points * points).sum(1)
    unsure = fix.inliers & (outward > _UNSURE_SHARE)
    rows, outward = fix.rows[unsure], outward[unsure]
    residuals, jacobians = linearise(points[unsure], fix.observations[unsure])
    slope = np.einsum("nij,nj->ni", jacobians[:, :2, 3:], spread_m[unsure])
    information = 1 + (slope * slope).sum(1) / _FRAMES_PER_INDEPENDENT_VIEW
    deviations = -(slope * residuals[:, :2]).sum(1) / _FRAMES_PER_INDEPENDENT_VIEW / information
    growth = 1 / np.clip(1 - deviations * outward, 0.3, 3)
    landmarks["position_m"][rows] += landmarks["spread_m"][rows] * ((growth - 1) / outward)[:, None]
    landmarks["spread_m"][rows] *= np.minimum(growth**2 / np.sqrt(information), growth)[:, None]
    landmarks["axes_m"][rows] *= growth[:, None, None]
