"""Depth for what gives none, such as black cloth, steel or glass: where along each ray the other views show it too."""

from collections.abc import Sequence

import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.objects.visibility_check import VisibilityCheck

_DEPTHS_M = np.geomspace(0.4, 7.0, 110)
_RAYS, _MOST_VIEWS, _LEAST_VIEWS = 160, 24, 2
_SEEN_THROUGH, _MISSED = 1.5, 0.5  # against 1 for a view that agrees
_LEAST_BASELINE_M, _SAME_OBJECT = 0.15, 0.16  # the latter is of the depth's logarithm


def hull_points(category: str, rays: Array, others: Sequence[tuple[VisibilityCheck, Array]]) -> tuple[Array, Array]:
    """Which of a mask's rays got a depth, and those depths. Each other view comes with T_other_camera."""
    chosen = np.random.default_rng(0).permutation(len(rays))[:_RAYS]
    points = (rays[chosen, None] * _DEPTHS_M[:, None]).reshape(-1, 3)
    apart = [each for each in others if np.linalg.norm(each[1][:3, 3]) > _LEAST_BASELINE_M]
    sharing = [each for each in apart if each[0].shows(category, transform(each[1], points[::53])).any()]
    agreeing, scores = np.zeros((2, len(points)))
    for check, T_other_camera in sorted(sharing, key=lambda each: np.linalg.norm(each[1][:3, 3]))[:_MOST_VIEWS]:
        agrees, is_seen_through, is_missed = check.votes(category, transform(T_other_camera, points))
        agreeing += agrees
        scores += agrees - _SEEN_THROUGH * is_seen_through - _MISSED * is_missed
    agreeing, scores = (each.reshape(len(chosen), -1) for each in (agreeing, scores))
    # A row of chairs agrees at several depths. The mask as a whole says which is its own.
    overall = np.convolve(np.maximum(scores, 0).sum(0), np.hanning(9), "same")
    is_near = np.abs(np.log(_DEPTHS_M / _DEPTHS_M[overall.argmax()])) < _SAME_OBJECT
    scores = np.where(is_near, scores, -np.inf)
    best = scores >= 0.85 * scores.max(1, keepdims=True)
    is_found = (scores.max(1) >= _LEAST_VIEWS) & ((agreeing * best).max(1) >= _LEAST_VIEWS)
    return chosen[is_found], (best @ _DEPTHS_M / np.maximum(best.sum(1), 1))[is_found]
