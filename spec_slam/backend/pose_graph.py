"""Spreads a loop's error over a whole sub-map, along the links between its keyframes."""

import gtsam
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from spec_slam.backend.map import Map
from spec_slam.core.geometry import Array, invert, transform

# Of a link with 100 shared landmarks: 2 mrad and 5 mm.
_LINK_SIGMAS = np.array([0.002] * 3 + [0.005] * 3)
# Less drift than this is left to patch alignment, which measures it more finely than a loop's descriptors do.
_WITHIN_REACH_PX = 1.5


def path_length_m(world: Map, start: int, end: int) -> float:
    """Along links; infinite between sub-maps."""
    first, second = np.array([(a, b) for a, links in enumerate(world.links) for b in (a, *links)], np.int32).T.copy()
    positions_m = world.keyframes["T_map_camera"][:, :3, 3]
    lengths_m = (
        np.linalg.norm(positions_m[first] - positions_m[second], axis=1) + 0.05
    )  # turning on the spot drifts too
    return float(dijkstra(csr_array((lengths_m, (first, second))), indices=start)[end])


def close_loop(world: Map, keyframe: int, partner: int, T_partner_camera: Array, landmarks: Array) -> None:
    poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
    points = world.landmarks["position_m"][landmarks]
    now, then = (transform(invert(pose), points) for pose in (poses[keyframe], poses[partner] @ T_partner_camera))
    drift_px = world.focal_px * np.median(np.linalg.norm(now[:, :2] / now[:, 2:] - then[:, :2] / then[:, 2:], axis=1))
    if submap[keyframe] != submap[partner]:
        _join_submaps(world, keyframe, partner, T_partner_camera)
    elif drift_px > _WITHIN_REACH_PX:
        _relax(world, keyframe, partner, T_partner_camera, len(landmarks))
    world.link(keyframe, partner, len(landmarks))


def _join_submaps(world: Map, keyframe: int, partner: int, T_partner_camera: Array) -> None:
    """The smaller moves, so the main map's frame stays put."""
    poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
    moving, staying = (np.flatnonzero(submap == submap[row]) for row in (keyframe, partner))
    motion = poses[partner] @ T_partner_camera @ invert(poses[keyframe])
    if len(moving) > len(staying):
        moving, staying, motion = staying, moving, invert(motion)
    world.move_keyframes(moving, motion @ poses[moving])
    submap[moving] = submap[staying[0]]


def _relax(world: Map, keyframe: int, partner: int, T_partner_camera: Array, shared: int) -> None:
    anchor = int(world.keyframes["submap"][keyframe])
    members = np.flatnonzero(world.keyframes["submap"] == anchor)
    poses = {row: gtsam.Pose3(world.keyframes["T_map_camera"][row]) for row in members.tolist()}
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    # Relative poses leave the whole free to move; pinning the sub-map's first keyframe keeps its frame.
    graph.add(gtsam.PriorFactorPose3(anchor, poses[anchor], gtsam.noiseModel.Isotropic.Sigma(6, 1e-5)))
    graph.add(gtsam.BetweenFactorPose3(partner, keyframe, gtsam.Pose3(T_partner_camera), _noise(shared)))
    for row, pose in poses.items():
        values.insert(row, pose)
        for other, count in world.links[row].items():
            if other < row:
                graph.add(gtsam.BetweenFactorPose3(other, row, poses[other].between(pose), _noise(count)))
    values = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    world.move_keyframes(members, np.array([values.atPose3(row).matrix() for row in poses]))


def _noise(shared: int) -> gtsam.noiseModel.Diagonal:
    return gtsam.noiseModel.Diagonal.Sigmas(_LINK_SIGMAS * np.sqrt(100 / max(shared, 1)))
