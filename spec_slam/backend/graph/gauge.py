"""Turns and scales a whole sub-map, to make it level and metric."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, levelling


def current_submap(world: Map) -> Array:
    return np.flatnonzero(world.keyframes["submap"] == world.keyframes["submap"][-1])


def may_move(world: Map) -> bool:
    """Users' goals are given in a finished map's frame."""
    return bool(world.keyframes["submap"][-1] != world.home)


def level(world: Map, down: Array) -> None:
    if may_move(world):
        members = current_submap(world)
        world.move_keyframes(members, levelling(down) @ world.keyframes["T_map_camera"][members])


def rescale(world: Map, members: Array, scale_factor: float) -> None:
    """About the first of them."""
    poses = world.keyframes["T_map_camera"][members]
    poses[:, :3, 3] += (scale_factor - 1) * (poses[:, :3, 3] - poses[0, :3, 3])
    world.move_keyframes(members, poses, scale_factor)
    world.keyframes["metric"][members] = True
