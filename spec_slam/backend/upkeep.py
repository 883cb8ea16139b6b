"""Removes landmarks that have proved bad, and merges those that are one point."""

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map import Map
from spec_slam.core.geometry import Array

_DEADLY_WANDER_PX2 = 9.0
_SAME_POINT_PX, _SAME_RANGE = 2.0, 0.03
_MERGE_SIGMA_PX = 0.5


def cull(world: Map, landmarks: Array) -> None:
    evidence = world.landmarks["evidence"][landmarks]
    seldom_found = evidence["misses"] > 2 * evidence["hits"] + 4
    world.remove_landmarks(landmarks[seldom_found | (evidence["wander_px2"] > _DEADLY_WANDER_PX2)])


def merge_duplicates(world: Map, keyframe: int) -> int:
    """Two landmarks that one keyframe sees in the same place, as happens after a loop, become the older one."""
    rows = world.observations_from(np.array([keyframe]))
    rows = rows[np.argsort(world.observations["landmark"][rows], kind="stable")]
    landmarks, rays = world.observations["landmark"][rows], world.observations["measured"]["ray"][rows]
    range_m = np.linalg.norm(
        world.landmarks["position_m"][landmarks] - world.keyframes["T_map_camera"][keyframe, :3, 3], axis=1
    )
    older, younger = KDTree(rays).query_pairs(_SAME_POINT_PX / world.focal_px, output_type="ndarray").T
    same = (np.abs(range_m[older] / range_m[younger] - 1) < _SAME_RANGE) & (landmarks[older] != landmarks[younger])
    same &= ~np.isin(older, younger)
    younger, first = np.unique(younger[same], return_index=True)
    older = older[same][first]

    moved = world.observations_of(landmarks[younger])
    pair = np.searchsorted(landmarks[younger], world.observations["landmark"][moved])
    # A keyframe that saw both keeps the survivor's own observation.
    kept, keyframes = world.observations_of(landmarks[older]), world.observations["keyframe"].astype(np.int64)
    existing = world.observations["landmark"][kept] * np.int64(len(world.keyframes)) + keyframes[kept]
    new = ~np.isin(landmarks[older][pair] * np.int64(len(world.keyframes)) + keyframes[moved], existing)
    moved, pair, measured = moved[new], pair[new], world.observations["measured"]
    # The two patches have different centres, by an offset that is exact here and rough in other views.
    measured["ray"][moved] += (rays[older] - rays[younger])[pair]
    measured["ray_covariance"][moved, ::2] += (_MERGE_SIGMA_PX / world.focal_px) ** 2
    world.observations["landmark"][moved] = landmarks[older][pair]
    world.remove_landmarks(landmarks[younger])
    return len(younger)
