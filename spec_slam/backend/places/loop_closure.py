"""Turns a verified loop into an edge of the graph."""

import numpy as np

from spec_slam.backend.graph.edges import covariance_at
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.verification import Loop
from spec_slam.geometry.poses import Array, invert, levelling, moved_covariance, scaled, to_twist, transform
from spec_slam.types.messages import Keyframe

# Less drift than this is left to patch alignment, which measures it more finely than a loop's descriptors do.
_WITHIN_REACH_PX = 1.5
_WITHIN_REACH_SCALE = 0.03
_LOOP_WEIGHT, _DRIFTED_CHI2 = 100.0, 9.0


def close_loop(world: Map, smoother: Smoother, loop: Loop) -> None:
    submap = world.keyframes["submap"]
    (row, partner), (landmarks, known) = loop.rows(world), world.landmark_rows(loop.observations["id"])
    joins = submap[row] != submap[partner]
    has_drifted = not joins and _has_drifted(world, loop, world.landmarks["position_m"][landmarks])
    if joins:
        _join_submaps(world, loop)
    if _add_edge(world, loop, has_drifted) and has_drifted:
        _enforce_last_edge(world, smoother, row)
    world.observe(row, landmarks, loop.observations[known])


def correct_by_walls(world: Map, smoother: Smoother, loop: Loop) -> None:
    poses, (row, partner) = world.keyframes["T_map_camera"], loop.rows(world)
    misfit = to_twist(invert(poses[partner] @ loop.T_partner_camera) @ poses[row])
    if _add_edge(world, loop) and misfit @ np.linalg.solve(loop.covariance, misfit) > _DRIFTED_CHI2:
        _enforce_last_edge(world, smoother, row)


def _enforce_last_edge(world: Map, smoother: Smoother, row: int) -> None:
    """Real drift is mostly bias, which the other edges' covariances lack. They say where to bend, and this how far."""
    world.edges["covariance"][-1] /= _LOOP_WEIGHT
    smoother.solve_all(row)


def tie_to_rig(world: Map, smoother: Smoother, keyframe: Keyframe) -> None:
    """A further camera's keyframe gets an edge to the main camera's. If either has lost its place, that restores it."""
    for other_id, T_other_camera, covariance in keyframe.tie[
        np.isin(keyframe.tie["keyframe_id"], world.keyframes["id"])
    ]:
        tie = Loop(keyframe.id, int(other_id), T_other_camera, covariance)
        if len(set(world.keyframes["submap"][list(tie.rows(world))])) > 1:
            close_loop(world, smoother, tie)
        else:
            _add_edge(world, tie)


def _add_edge(world: Map, loop: Loop, as_measured: bool = True) -> bool:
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
    joined = poses[staying] @ T_staying_moving
    if world.is_grounded and (world.keyframes["floor_id"][[moving, staying]] >= 0).all():
        # A robot knows which way is up better than a few matches do.
        joined[:3, :3] = levelling(-joined[:3, :3] @ poses[moving, 2, :3])[:3, :3] @ joined[:3, :3]
    world.move_keyframes(members, joined @ scaled(invert(poses[moving]) @ poses[members], scale_factor), scale_factor)
    for name in ("submap", "metric", "level"):
        world.keyframes[name][members] = world.keyframes[name][staying]
    for member in members.tolist():
        world.keyframes["covariance"][member] += covariance_at(world, staying, member) + moved_covariance(
            invert(poses[member]) @ poses[loop.rows(world)[0]], loop.covariance
        )
