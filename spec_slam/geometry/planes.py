"""Finds the ground in one camera's view, without knowing which way is down.

A *plane* is the vector v with v . p = 1, which points at it and is one over its distance long. Its inverse depth
along a ray is v . (x, y, 1).
"""

import numpy as np

from spec_slam.geometry.poses import Array

_TRIES = 200
_THICKNESS = 0.02  # of the height
_RIVAL_SHARE = 0.5
_STRIDE_PX, _LEAST_SHARE = 8, 0.08
_STEEPEST_COSINE_WITH_DEPTH = 0.5


def fit_ground(points: Array, weights: Array, least_support: float, steepest_cosine: float) -> Array | None:
    """Reflections lie beneath the ground, so the nearest well-supported plane under the camera is taken."""
    below = np.flatnonzero(points[:, 1] > -0.3 * points[:, 2])
    if weights[below].sum() < least_support:
        return None
    lowness = weights[below] * (points[below, 1] / points[below, 2] + 0.3) ** 2
    triples = points[np.random.default_rng(0).choice(below, (_TRIES, 3), p=lowness / lowness.sum(dtype=float))]
    planes = np.linalg.solve(triples + 1e-9 * np.eye(3), np.ones((_TRIES, 3, 1)))[..., 0]
    nearness = np.linalg.norm(planes, axis=1)
    inliers = np.abs(planes @ points.T - 1) < _THICKNESS
    support = (inliers @ weights) * (planes[:, 1] > steepest_cosine * nearness)
    if support.max() < least_support:
        return None
    contenders = support >= max(least_support, _RIVAL_SHARE * support.max())
    on_it = inliers[np.argmax(support * contenders * (nearness > 0.8 * nearness[contenders].max()))]
    for _ in range(2):
        roots = np.sqrt(weights[on_it])
        plane = np.linalg.lstsq(points[on_it] * roots[:, None], roots, rcond=None)[0]
        on_it = np.abs(points @ plane - 1) < _THICKNESS
    return plane


def nearest_ground(rays: Array, inverse_depth_per_m: Array) -> Array | None:
    """In a depth image of about 320 x 240."""
    rays, inverse = rays[::_STRIDE_PX, ::_STRIDE_PX], inverse_depth_per_m[::_STRIDE_PX, ::_STRIDE_PX]
    points = (rays[inverse > 0] / inverse[inverse > 0, None]).astype(float)
    return fit_ground(points, np.ones(len(points)), _LEAST_SHARE * inverse.size, _STEEPEST_COSINE_WITH_DEPTH)
