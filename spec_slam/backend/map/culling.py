"""Keeps the map's size tied to the area that it covers: bad and duplicate landmarks go, and so do repeated views."""

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.history import History
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.snapshots import hand_over_snapshots
from spec_slam.geometry.poses import Array, view_change_rad

_MAX_WANDER_PX2 = 9.0
_SAME_POINT_PX, _SAME_RANGE = 2.0, 0.03
_SAME_VIEW, _SAME_SIGHTS = 0.2, 0.3
_SHARP_DEPTH_M = 2.0  # in a hall most landmarks are far, but the few near ones carry the scale
_LOOKS, _CHAIN, _STILL = 3, 4, 0.06
_MOST_DEAD_SHARE = 0.2


def cull_landmarks(world: Map, landmarks: Array) -> None:
    evidence = world.landmarks["evidence"][landmarks]
    seldom_found = evidence["misses"] > 2 * evidence["hits"] + 4
    world.remove_landmarks(landmarks[seldom_found | (evidence["wander_px2"] > _MAX_WANDER_PX2)])


def merge_duplicates(world: Map, keyframe: int) -> None:
    """Two landmarks that one keyframe sees in the same place, as happens after a loop, become the older one."""
    rows = world.observations_from(np.array([keyframe]))
    rows = rows[np.argsort(world.observations["landmark"][rows], kind="stable")]
    landmarks, rays = world.observations["landmark"][rows], world.observations["measured"]["ray"][rows]
    range_m = np.linalg.norm(
        world.landmarks["position_m"][landmarks] - world.keyframes["T_map_camera"][keyframe, :3, 3], axis=1
    )
    older, younger = KDTree(rays).query_pairs(_SAME_POINT_PX / world.focal_px, output_type="ndarray").T
    same = (np.abs(range_m[older] / range_m[younger] - 1) < _SAME_RANGE) & (landmarks[older] != landmarks[younger])
    same &= ~np.isin(older, younger) & ~world.is_frozen(landmarks[younger])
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
    world.observations["landmark"][moved] = landmarks[older][pair]
    world.remove_landmarks(landmarks[younger])


def cull_keyframes(world: Map, history: History, window: int, needed_ids: set[int]) -> None:
    """Tests each keyframe once, as it leaves the window, and culls it if a settled one has nearly the same view."""
    keyframes = world.keyframes
    while len(unjudged := np.flatnonzero(~keyframes["settled"][:-window])):
        row = int(unjudged[0])
        parent = None if keyframes["id"][row] in needed_ids else _redundant_with(world, row)
        if parent is None:
            keyframes["settled"][row] = True
            row, parent = _outdated_look(world, row, needed_ids), row
        if row >= 0:
            _hand_over_landmarks(world, row)
            hand_over_snapshots(world, row, parent)
            history.retire(row, parent)
    if np.count_nonzero(world.landmarks["alive"]) < (1 - _MOST_DEAD_SHARE) * len(world.landmarks):
        world.compact()


def _is_needed(world: Map, rows: Array) -> Array:
    ids, floor_ids = world.keyframes["id"], world.keyframes["floor_id"]
    return world.is_held(rows) | np.isin(ids[rows], floor_ids[floor_ids != ids])


def _outdated_look(world: Map, row: int, needed_ids: set[int]) -> int:
    """A view is kept in a few looks, such as by day and by night. Gives the one least recently seen, or -1."""
    keyframes, poses = world.keyframes, world.keyframes["T_map_camera"]
    changes = np.linalg.norm((poses - poses[row])[:, :3, 2:] / [1, _SHARP_DEPTH_M], axis=1).sum(1)
    is_same = (changes < _SAME_VIEW) & keyframes["settled"] & (keyframes["submap"] == keyframes["submap"][row])
    looks = np.flatnonzero(is_same & (keyframes["segment"] != keyframes["segment"][row]))
    spare = looks[~_is_needed(world, looks) & ~np.isin(keyframes["id"][looks], list(needed_ids))]
    if len(np.unique(keyframes["segment"][looks])) < _LOOKS or not len(spare):
        return -1
    return int(min(spare.tolist(), key=lambda each: world.covisible(each)[0].max(initial=-1)))


def _redundant_with(world: Map, row: int) -> int | None:
    if _is_needed(world, np.array(row)):
        return None
    poses, landmarks = world.keyframes["T_map_camera"], world.landmarks_seen_by(np.array([row]))
    tracked = landmarks[world.landmarks["host"][landmarks] != row]
    others, shared = world.covisible(row)
    others = others[world.keyframes["settled"][others] & (shared > _SAME_SIGHTS * len(tracked))]
    if not (len(others) and len(tracked)):
        return None
    range_m = np.median(np.linalg.norm(world.landmarks["position_m"][tracked] - poses[row, :3, 3], axis=1))
    if world.keyframes["ranged"][row]:
        range_m = min(range_m, _SHARP_DEPTH_M)
    else:  # a single camera's scale passes from each keyframe to the next, so only an earlier visit stands in for one
        is_apart = np.abs(others - row) > _CHAIN
        others = others[is_apart | [view_change_rad(poses[row], poses[each], range_m) < _STILL for each in others]]
    distances = [view_change_rad(poses[row], poses[other], range_m) for other in others]
    return int(others[np.argmin(distances)]) if min(distances, default=np.inf) < _SAME_VIEW else None


def _hand_over_landmarks(world: Map, row: int) -> None:
    """Each landmark that the keyframe hosts moves to its next observer, or is removed if there is none."""
    hosted = np.flatnonzero(world.landmarks["host"] == row)
    rows = world.observations_of(hosted)
    rows = rows[world.observations["keyframe"][rows] != row]
    survivors, first = np.unique(world.observations["landmark"][rows], return_index=True)
    world.landmarks["host"][survivors] = world.observations["keyframe"][rows[first]]
    world.remove_landmarks(np.setdiff1d(hosted, survivors, assume_unique=True))
