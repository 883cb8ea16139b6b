"""How high a keyframe is above the ground. With the true height, that gives a single camera its scale, as in DNet."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.planes import fit_ground
from spec_slam.geometry.poses import invert, transform
from spec_slam.uncertainty.trust import slide_px2, trust

_MIN_SUPPORT = 20.0
_STEEPEST_COSINE = 0.7


def height_above_ground(world: Map, row: int) -> float | None:
    """In map units."""
    rows = world.landmarks_seen_by(np.array([row]))
    points = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][rows])
    ranged = np.linalg.norm(world.landmarks["spread_m"][rows], axis=1) < 0.03 * points[:, 2]
    points, weights = points[ranged], trust(slide_px2(world.landmarks["evidence"][rows[ranged]]))
    plane = fit_ground(points, weights, _MIN_SUPPORT, _STEEPEST_COSINE)
    return None if plane is None else float(1 / np.linalg.norm(plane))
