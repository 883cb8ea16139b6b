"""How high a keyframe is above the ground. With the true height, that gives a single camera its scale, as in DNet."""

import numpy as np

from spec_slam.backend.map import Map
from spec_slam.core.geometry import invert, transform
from spec_slam.core.trust import slide_px2, trust

_TRIES, _MIN_SUPPORT = 200, 20.0
_STEEPEST_COSINE = 0.7
_THICKNESS = 0.02  # of the height
_RIVAL_SHARE = 0.5


def height_above_ground(world: Map, row: int) -> float | None:
    """In map units. Reflections lie beneath the ground, so the nearest well-supported level plane is taken."""
    rows = world.landmarks_seen_by(np.array([row]))
    points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
    ranged = np.linalg.norm(world.landmarks["spread_m"][rows], axis=1) < 0.03 * points[:, 2]
    points, weights = points[ranged], trust(slide_px2(world.landmarks["evidence"][rows[ranged]]))
    below = np.flatnonzero(points[:, 1] > -0.3 * points[:, 2])
    if weights[below].sum() < _MIN_SUPPORT:
        return None
    # Each plane is the vector v with v . p = 1, which points at it and is one over its distance long.
    lowness = weights[below] * (points[below, 1] / points[below, 2] + 0.3) ** 2
    triples = points[np.random.default_rng(0).choice(below, (_TRIES, 3), p=lowness / lowness.sum(dtype=float))]
    planes = np.linalg.solve(triples + 1e-9 * np.eye(3), np.ones((_TRIES, 3, 1)))[..., 0]
    nearness = np.linalg.norm(planes, axis=1)
    inliers = np.abs(planes @ points.T - 1) < _THICKNESS
    support = (inliers @ weights) * (planes[:, 1] > _STEEPEST_COSINE * nearness)
    if support.max() < _MIN_SUPPORT:
        return None
    contenders = support >= max(_MIN_SUPPORT, _RIVAL_SHARE * support.max())
    on_it = inliers[np.argmax(support * contenders * (nearness > 0.8 * nearness[contenders].max()))]
    for _ in range(2):
        roots = np.sqrt(weights[on_it])
        plane = np.linalg.lstsq(points[on_it] * roots[:, None], roots, rcond=None)[0]
        on_it = np.abs(points @ plane - 1) < _THICKNESS
    return float(1 / np.linalg.norm(plane))
