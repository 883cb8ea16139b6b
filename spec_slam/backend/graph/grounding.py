"""Puts a map that was made without a mounting on the floor, once a robot has found its place in it."""

import logging

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, invert, levelling

_log = logging.getLogger(__name__)

_AGREE_COSINE = np.cos(0.05)
_LEVEL_COSINE, _ON_FLOOR_M = np.cos(0.01), 0.02


def ground(world: Map, row: int, T_base_camera: Array) -> None:
    """The keyframe is the robot's, in the main map. A map that is level keeps its x and y, and so the users' goals."""
    members = np.flatnonzero(world.keyframes["submap"] == world.keyframes["submap"][row])
    poses, T_camera_base = world.keyframes["T_map_camera"], invert(T_base_camera)
    up, ups = (poses[row] @ T_camera_base)[:3, 2], (poses[members] @ T_camera_base)[:, :3, 2]
    # If the same robot made the map, all its keyframes tell the tilt, and far better than one does.
    up = np.median(ups[ups @ up > _AGREE_COSINE], axis=0)
    up /= np.linalg.norm(up)
    is_level = up[2] > (_AGREE_COSINE if world.keyframes["level"][row] else _LEVEL_COSINE)
    T_new_old = np.eye(4) if is_level else levelling(-up)
    T_new_old[2, 3] = -(T_new_old @ poses[row] @ T_camera_base)[2, 3]
    world.is_grounded = world.keyframes["level"][members] = True
    if not is_level or abs(T_new_old[2, 3]) > _ON_FLOOR_M:
        world.move_keyframes(members, T_new_old @ poses[members])
        turn_deg = np.degrees(np.arccos(min(T_new_old[2, 2], 1)))
        _log.warning(
            "raised the map by %.2f m and tilted it by %.1f degrees, to put the robot on its floor",
            T_new_old[2, 3],
            turn_deg,
        )
