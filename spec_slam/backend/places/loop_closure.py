"""Turns a verified loop into an edge of the graph."""

import numpy as np

from spec_slam.backend.graph.edges import covariance_at
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import invert, scaled, transform

# Less drift than this is left to patch alignment, which measures it more finely than a loop's descriptors do.
_WITHIN_REACH_PX = 1.5
_WITHIN_REACH_SCALE = 0.03


def close_loop(world: Map, smoother: Smoother, loop: Loop) -> None:
    poses, submap = world.keyframes["T_map_camera"], world.keyframes["submap"]
    (row, partner), (landmarks, known) = loop.rows(world), world.landmark_rows(loop.observations["id"])
    points = world.landmarks["position_m"][landmarks]
    now, then = (transform(invert(pose), points) for pose in (poses[row], poses[partner] @ loop.T_partner_camera))
    drift_px = world.focal_px * np.median(np.linalg.norm(now[:, :2] / now[:, 2:] - then[:, :2] / then[:, 2:], axis=1))
    has_drifted = drift_px > _WITHIN_REACH_PX or abs(loop.scale_factor - 1) > _WITHIN_REACH_SCALE
    if submap[row] != submap[partner]:
        _join_submaps(world, loop)
        has_drifted = False
    if world.add_edge(partner, row, len(landmarks), loop.covariance) and has_drifted:
        world.edges["T_first_second"][-1] = scaled(loop.T_partner_camera, 1 / world.keyframes["scale"][partner])
        world.edges["log_scale"][-1] += np.log(loop.scale_factor)
        smoother.solve_all(row)
    world.observe(row, landmarks, loop.observations[known])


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
        world.keyframes["covariance"][member] += covariance_at(world, staying, member)
