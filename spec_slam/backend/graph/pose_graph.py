"""The pose graph: its edges, the covariance along them, and its optimisation after a loop."""

import gtsam
import numpy as np
from scipy.sparse import csr_array, diags
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from spec_slam.backend.map.map import Map
from spec_slam.backend.map.objects import variables
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import Array, invert, moved_covariance, scaled, scaled_covariance, transform

# Of an edge with 100 shared landmarks: 2 mrad and 5 mm.
_EDGE_SIGMAS = np.array([0.002] * 3 + [0.005] * 3)
_HUBER = gtsam.noiseModel.mEstimator.Huber.Create(3.0)
# Less drift than this is left to patch alignment, which measures it more finely than a loop's descriptors do.
_WITHIN_REACH_PX = 1.5
_WITHIN_REACH_SCALE = 0.03
_EDGES = 4


def add_edges(world: Map, row: int) -> None:
    """To its predecessor, to those it shares most with, and to the oldest that it shares much with."""
    shared = dict(zip(*(array.tolist() for array in world.covisible(row)), strict=True))
    shared.pop(row, None)
    others = [*list(shared)[:_EDGES], *sorted(other for other, count in shared.items() if count >= 20)[:1]]
    if row and world.keyframes["segment"][row - 1] == world.keyframes["segment"][row]:
        others.append(row - 1)
    for other in others:
        world.add_edge(row, other, shared.get(other, 1))


def propagate_covariance(world: Map, row: int, step_covariance: Array) -> None:
    """A keyframe's covariance is the smallest of its neighbours', plus that of its own step."""
    covariances = [_covariance_at(world, other, row) for other in world.neighbours(np.array([row]))]
    world.keyframes["covariance"][row] = (
        min(covariances, key=np.trace) + scaled_covariance(step_covariance, world.keyframes["scale"][row])
        if covariances
        else 0
    )


def edge_lengths_m(world: Map) -> csr_array:
    first, second, positions_m = world.edges["first"], world.edges["second"], world.keyframes["T_map_camera"][:, :3, 3]
    lengths_m = np.linalg.norm(positions_m[first] - positions_m[second], axis=1) + 0.05  # turning drifts too
    return csr_array((lengths_m, (first, second)), (len(positions_m),) * 2)


def path_length_m(world: Map, start: int, end: int) -> float:
    """Along edges; infinite between sub-maps."""
    return float(dijkstra(edge_lengths_m(world), directed=False, indices=start)[end])


def close_loop(world: Map, loop: Loop) -> None:
    poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
    (row, partner), (landmarks, known) = loop.rows(world), world.landmark_rows(loop.observations["id"])
    points = world.landmarks["position_m"][landmarks]
    now, then = (transform(invert(pose), points) for pose in (poses[row], poses[partner] @ loop.T_partner_camera))
    drift_px = world.focal_px * np.median(np.linalg.norm(now[:, :2] / now[:, 2:] - then[:, :2] / then[:, 2:], axis=1))
    if submap[row] != submap[partner]:
        _join_submaps(world, loop)
    elif drift_px > _WITHIN_REACH_PX or abs(loop.scale_factor - 1) > _WITHIN_REACH_SCALE:
        _relax(world, loop)
    world.add_edge(row, partner, len(landmarks))
    world.observe(row, landmarks, loop.observations[known])


def _covariance_at(world: Map, source: int, target: int) -> Array:
    poses = world.keyframes["T_map_camera"]
    return moved_covariance(invert(poses[target]) @ poses[source], world.keyframes["covariance"][source])


def _join_submaps(world: Map, loop: Loop) -> None:
    """The main map stays put; otherwise the larger does."""
    poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
    (moving, staying), main = loop.rows(world), world.main_submap()
    scale_factor, T_staying_moving = loop.scale_factor, loop.T_partner_camera
    ranks = [(submap[row] == main, (submap == submap[row]).sum()) for row in (moving, staying)]
    if ranks[0] > ranks[1]:
        moving, staying, scale_factor, T_staying_moving = (
            staying,
            moving,
            1 / scale_factor,
            scaled(invert(T_staying_moving), 1 / scale_factor),
        )
    members = np.flatnonzero(submap == submap[moving])
    world.move_keyframes(
        members,
        poses[staying] @ T_staying_moving @ scaled(invert(poses[moving]) @ poses[members], scale_factor),
        scale_factor,
    )
    for name in ("submap", "metric", "level"):
        world.keyframes[name][members] = world.keyframes[name][staying]
    for member in members.tolist():
        world.keyframes["covariance"][member] += _covariance_at(world, staying, member)


def _relax(world: Map, loop: Loop) -> None:
    """Huber's kernel lets one faulty edge, such as a stretch without vision, absorb the error that it caused."""
    here, partner = loop.rows(world)
    submap = int(world.keyframes["submap"][here])
    members = np.flatnonzero(world.keyframes["submap"] == submap)
    poses = {row: gtsam.Pose3(world.keyframes["T_map_camera"][row]) for row in members.tolist()}
    graph, values, held = gtsam.NonlinearFactorGraph(), gtsam.Values(), world.is_held(members)
    for row, pose in poses.items():
        values.insert(row, pose)
    # Relative poses leave the whole free to move; pinning the sub-map's anchor keeps its frame.
    for row in members[held].tolist():
        graph.add(gtsam.PriorFactorPose3(row, poses[row], gtsam.noiseModel.Isotropic.Sigma(6, 1e-5)))
    scale_factor = _distribute_scale(world, loop, members[held])
    measured = gtsam.Pose3(scaled(loop.T_partner_camera, scale_factor[partner]))
    graph.add(gtsam.BetweenFactorPose3(partner, here, measured, _noise(len(loop.observations))))
    for first, second, shared in zip(*(column.tolist() for _, column in world.edges.columns()), strict=True):
        if first in poses:
            noise = gtsam.noiseModel.Robust.Create(_HUBER, _noise(shared))
            step = poses[first].between(poses[second])
            step = gtsam.Pose3(step.rotation(), step.translation() * (scale_factor[first] + scale_factor[second]) / 2)
            graph.add(gtsam.BetweenFactorPose3(first, second, step, noise))
    _add_objects(world, graph, values, submap, scale_factor)
    values = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    free = members[~held]
    world.move_keyframes(
        free, np.array([values.atPose3(row).matrix() for row in free.tolist()]).reshape(-1, 4, 4), scale_factor[free]
    )


def _add_objects(
    world: Map, graph: gtsam.NonlinearFactorGraph, values: gtsam.Values, submap: int, scale_factor: Array
) -> None:
    for key, each in enumerate(variables(world, submap), len(world.keyframes)):
        values.insert(key, gtsam.Pose3(each.T_map_object))
        measured = scaled(each.measurements(world.keyframes["T_map_camera"]), scale_factor[each.keyframes])
        # A round thing's heading means nothing.
        sigmas = each.sigmas + np.eye(6)[2] * (0 if each.shape.symmetry else 100)
        for row, T_camera_object, sigma in zip(each.keyframes.tolist(), measured, sigmas, strict=True):
            noise = gtsam.noiseModel.Robust.Create(_HUBER, gtsam.noiseModel.Diagonal.Sigmas(sigma))
            graph.add(gtsam.BetweenFactorPose3(row, key, gtsam.Pose3(T_camera_object), noise))


def _distribute_scale(world: Map, loop: Loop, held: Array) -> Array:
    """Each keyframe's scale factor. In logarithms, this is linear least squares over the edges."""
    count, edges = len(world.keyframes), len(world.edges) + 1
    if loop.scale_factor == 1:
        return np.ones(count)
    row, partner = loop.rows(world)
    ends = np.concatenate([world.edges["first"], [row], world.edges["second"], [partner]])
    weights = np.append(np.sqrt(world.edges["shared"]), 100)
    differences = csr_array((np.append(weights, -weights), (np.tile(np.arange(edges), 2), ends)), (edges, count))
    pinned = np.where(np.isin(np.arange(count), held), 1e6, 1e-6)
    targets = np.append(np.zeros(edges - 1), weights[-1] * np.log(loop.scale_factor))
    return np.exp(spsolve((differences.T @ differences + diags(pinned)).tocsc(), differences.T @ targets))


def _noise(shared: int) -> gtsam.noiseModel.Diagonal:
    return gtsam.noiseModel.Diagonal.Sigmas(_EDGE_SIGMAS * np.sqrt(100 / max(shared, 1)))
