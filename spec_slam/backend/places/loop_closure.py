"""Turns a verified loop into an edge of the graph."""

import numpy as np

from spec_slam.backend.graph.edges import covariance_at
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import Array, invert, moved_covariance, scaled, transform

# Less drift than this is left to patch alignment, which measures it more finely than a loop's descriptors do.
_WITHIN_REACH_PX = 1.5
_WITHIN_REACH_SCALE = 0.03
_LOOP_WEIGHT = 100.0


def close_loop(world: Map, smoother: Smoother, loop: Loop) -> None:
    submap = world.keyframes["submap"]
    (row, partner), (landmarks, known) = loop.rows(world), world.landmark_rows(loop.observations["id"])
    joins = submap[row] != submap[partner]
    has_drifted = not joins and _has_drifted(world, loop, world.landmarks["position_m"][landmarks])
    if joins:
        _join_submaps(world, loop)
    if add_loop_edge(world, loop, has_drifted) and has_drifted:
        # Real drift is mostly bias, which the edges' covariances lack. They say where to bend, and the loop how far.
        world.edges["covariance"][-1] /= _LOOP_WEIGHT
        smoother.solve_all(row)
    world.observe(row, landmarks, loop.observations[known])


def add_loop_edge(world: Map, loop: Loop, as_measured: bool = True) -> bool:
    row, partner = loop.rows(world)
    is_new = world.add_edge(partner, row, max(len(loop.observations), 1), loop.covariance)
    if is_new and as_measured:
        world.edges["T_first_second"][-1] = scaled(loop.T_partner_camera, 1 / world.keyframes["scale"][partner])
        world.edges["log_scale"][-1] += np.log(loop.scale_factor)
    return is_new


def _has_drifted(world: Map, loop: Loop, points: Array) -> bool:
    poses, (row, partner) = world.keyframes["T_map_camera"], loop.rows(world)
    now, then = (transform(invert(pose), points) for pose in (poses[row], poses[partner] @ loop.T_partner_camera))
    drift_px = world.focal_px * np.median(np.linalg.norm(now[:, :2] / now[:, 2:] - then[:, :2] / then[:, 2:], axis=1))
    return bool(drift_px > _WITHIN_REACH_PX or abs(loop.scale_factor - 1) > _WITHIN_REACH_SCALE)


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
        world.keyframes["covariance"][member] += covariance_at(world, staying, member) + moved_covariance(
            invert(poses[member]) @ poses[loop.rows(world)[0]], loop.covariance
        )
