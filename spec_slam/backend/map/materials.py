"""The shiny patches in the map. Each follows a keyframe."""

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array
from spec_slam.types.materials import MIRROR, PATCH, ShinyPatches
from spec_slam.types.table import rows_of


def note_patches(world: Map, found: ShinyPatches) -> None:
    """Landmarks on a mirror are marked, so that no later run in this map believes the depth under them."""
    known = np.isin(found.snapshot_ids, world.snapshots["id"])
    rows = rows_of(found.snapshot_ids[known], world.snapshots["id"])
    patches = found.patches[known]
    patches["position_m"] = _moved(world.snapshots["T_keyframe_camera"][rows], patches["position_m"])
    world.patches.keep(np.zeros(len(world.patches), bool))
    world.patches.append(
        len(rows),
        keyframe_id=world.snapshots["keyframe_id"][rows],
        **{name: patches[name] for name in PATCH.names or ()},
    )
    mirrors = (placed := placed_patches(world))[placed["finish"] == MIRROR]
    if len(mirrors):
        on_mirror = KDTree(mirrors["position_m"]).query(
            world.landmarks["position_m"], distance_upper_bound=mirrors["radius_m"].max()
        )[0]
        world.landmarks["evidence"]["depth_conflict"][np.isfinite(on_mirror)] = 1


def placed_patches(world: Map) -> Array:
    """Of PATCH, in the map frame."""
    patches = world.patches.take(np.arange(len(world.patches)), PATCH)
    poses = world.keyframes["T_map_camera"][world.keyframe_rows(world.patches["keyframe_id"])]
    patches["position_m"] = _moved(poses, patches["position_m"])
    return patches


def _moved(poses: Array, points_m: Array) -> Array:
    return np.einsum("nij,nj->ni", poses[:, :3, :3], points_m) + poses[:, :3, 3]
