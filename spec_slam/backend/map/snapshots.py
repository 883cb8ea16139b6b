"""The snapshots in the map. Each follows a keyframe, and together they say which way is down."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.backend.map.segments import placed_segments
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.planes import nearest_ground
from spec_slam.geometry.poses import Array, inverses, invert, scaled, transform
from spec_slam.types.snapshot import PLACE, Snapshot, SnapshotIndex, content_id

_INHERITED = 2
_VOTERS, _AGREE_COSINE = 200, np.cos(0.05)


def keep_snapshot(world: Map, keyframe_id: int, camera_number: int, data: bytes) -> None:
    if (key := content_id(data)) in world.pictures:
        return
    world.pictures[key] = data
    snapshot, down = Snapshot.from_bytes(data), np.zeros(3)
    if (
        not snapshot.is_mounted
        and (plane := nearest_ground(snapshot.rays(), snapshot.dense_inverse_depth_per_m())) is not None
    ):
        down = plane / np.linalg.norm(plane)
    world.snapshots.append(
        1,
        id=key,
        keyframe_id=keyframe_id,
        T_keyframe_camera=snapshot.T_keyframe_camera,
        down=down,
        camera_number=camera_number,
    )


def redraw_snapshots(world: Map, lens: Camera) -> None:
    """After the lens has been refined."""
    for at, key in enumerate(world.snapshots["id"].tolist()):
        data = Snapshot.from_bytes(world.pictures.pop(key)).through(lens).to_bytes()
        world.snapshots["id"][at], world.pictures[content_id(data)] = content_id(data), data


def hand_over_snapshots(world: Map, row: int, parent: int) -> None:
    """The parent keeps its own snapshot and the newest others, so the map follows changes but stays bounded."""
    table, ids, poses = world.snapshots, world.keyframes["id"], world.keyframes["T_map_camera"]
    T_parent_keyframe = scaled(invert(poses[parent]) @ poses[row], 1 / world.keyframes["scale"][parent])
    for followers, pose in ((table, "T_keyframe_camera"), (world.sightings, "T_keyframe_object")):
        moved = followers["keyframe_id"] == ids[row]
        followers[pose][moved], followers["keyframe_id"][moved] = (
            T_parent_keyframe @ followers[pose][moved],
            ids[parent],
        )
    for followers, name in ((world.patches, "position_m"), (world.reflectors, "ends_m"), (world.edits, "ends_m")):
        moved = followers["keyframe_id"] == ids[row]
        followers[name][moved] = transform(T_parent_keyframe, followers[name][moved])
        followers["keyframe_id"][moved] = ids[parent]
    dropped = np.flatnonzero(table["keyframe_id"] == ids[parent])[1:-_INHERITED]
    for key in table["id"][dropped].tolist():
        del world.pictures[key]
    table.keep(~np.isin(np.arange(len(table)), dropped))


def snapshot_index(world: Map) -> SnapshotIndex:
    keyframes, (rows, poses) = world.keyframes, _placed(world, world.main_submap())
    places, hosts = np.empty(len(rows), PLACE), world.keyframe_rows(world.snapshots["keyframe_id"][rows])
    places["id"], places["examined"] = world.snapshots["id"][rows], world.snapshots["examined"][rows]
    places["T_map_camera"], places["unit_m"] = poses, keyframes["scale"][hosts]
    mountings = keyframes["T_base_camera"][hosts]
    places["base_m"] = np.where(
        (keyframes["floor_id"][hosts] >= 0)[:, None], (poses @ inverses(mountings))[:, :3, 3], np.nan
    )
    is_metric, stamp_ns = bool(keyframes["metric"][hosts].all()), int(keyframes["stamp_ns"][-1:].sum())
    return SnapshotIndex(places, is_metric, stamp_ns, placed_segments(world, world.edits))


def down_by_floor(world: Map, submap: int) -> Array | None:
    """In the map frame, if most of the snapshots that show a floor or a table agree on it."""
    rows, poses = _placed(world, submap)
    votes = np.einsum("nij,nj->ni", poses[:, :3, :3], world.snapshots["down"][rows])
    votes = votes[votes.any(1)]
    if not len(votes):
        return None
    votes = votes[:: len(votes) // _VOTERS + 1]
    agree = votes @ votes.T > _AGREE_COSINE
    majority = votes[agree[agree.sum(1).argmax()]]
    down = np.median(majority, axis=0)
    return down / np.linalg.norm(down) if 2 * len(majority) > len(votes) else None


def _placed(world: Map, submap: int) -> tuple[Array, Array]:
    """The rows of a sub-map's snapshots, camera by camera, and T_map_camera of each."""
    keyframes, hosts = world.keyframes, world.keyframe_rows(world.snapshots["keyframe_id"])
    rows = np.flatnonzero(keyframes["submap"][hosts] == submap)
    rows = rows[np.argsort(world.snapshots["camera_number"][rows], kind="stable")]
    offsets = scaled(world.snapshots["T_keyframe_camera"][rows], keyframes["scale"][hosts[rows]])
    return rows, keyframes["T_map_camera"][hosts[rows]] @ offsets
