"""The reflectors and the user's edits in the map. Each follows the nearest keyframe, and so moves with loops."""

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, inverses
from spec_slam.types.messages import SEGMENT
from spec_slam.types.segments import MIRROR, UNDECIDED, crossings
from spec_slam.types.table import Table

_NEARBY_M, _SAME_STOREY_M = 10.0, 2.4


def attach(world: Map, table: Table, segments: Array) -> None:
    """`segments` are in the main map's frame."""
    rows = np.flatnonzero(world.keyframes["submap"] == world.main_submap())
    if len(rows) and len(segments):
        poses = world.keyframes["T_map_camera"]
        above_m = segments["ends_m"].mean(1) + np.array([0, 0, _SAME_STOREY_M / 2])
        hosts = rows[KDTree(poses[rows, :3, 3] * [1, 1, 4]).query(above_m * [1, 1, 4])[1]]
        columns = {name: segments[name] for name in SEGMENT.names or ()}
        columns["ends_m"] = _moved(inverses(poses[hosts]), segments["ends_m"])
        table.append(len(hosts), keyframe_id=world.keyframes["id"][hosts], **columns)


def note_reflectors(world: Map, segments: Array) -> None:
    world.reflectors.keep(np.zeros(len(world.reflectors), bool))
    attach(world, world.reflectors, segments)


def placed_segments(world: Map, table: Table) -> Array:
    segments = table.take(np.arange(len(table)), SEGMENT)
    poses = world.keyframes["T_map_camera"][world.keyframe_rows(table["keyframe_id"])]
    segments["ends_m"] = _moved(poses, segments["ends_m"])
    return segments


def reflectors_near(world: Map, position_m: Array) -> Array:
    segments = placed_segments(world, world.reflectors)
    offsets_m = position_m - segments["ends_m"].mean(1)
    is_near = (
        (np.linalg.norm(offsets_m, axis=1) < _NEARBY_M) & (offsets_m[:, 2] > 0) & (offsets_m[:, 2] < _SAME_STOREY_M)
    )
    return segments[is_near & (segments["kind"] != UNDECIDED)]


def are_misplaced_images(world: Map, landmarks: Array, position_m: Array) -> Array:
    """Those that were seen in a mirror, and that a camera at that position would not see in it."""
    points_m = world.landmarks["position_m"][landmarks]
    hosts_m = world.keyframes["T_map_camera"][world.landmarks["host"][landmarks], :3, 3]
    reflectors, misplaced = placed_segments(world, world.reflectors), np.zeros(len(landmarks), bool)
    for mirror in reflectors[reflectors["kind"] == MIRROR]:
        then, now = (crossings(mirror, origin_m, points_m - origin_m) < 0.9 for origin_m in (hosts_m, position_m))
        misplaced |= then & ~now
    return misplaced


def _moved(poses: Array, ends_m: Array) -> Array:
    return ends_m @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
