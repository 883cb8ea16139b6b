"""Bundle adjustment over any set of keyframes.

Keyframes outside the set stay put. So does a sub-map's first, which fixes the gauge.
"""

import numpy as np

from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, from_twist, invert
from spec_slam.solvers.schur import solve_jointly

# Holds a keyframe that has lost nearly all its landmarks where odometry put it: 0.03 rad and 0.1 m.
_POSE_DAMPING = np.array([0.03] * 3 + [0.1] * 3) ** -2
_LANDMARKS_PER_KEYFRAME = 160


def adjust(world: Map, keyframes: Array, reweights: bool, kernels: tuple[float, ...] = (1.0,)) -> None:
    """One Gauss-Newton step for each of `kernels`, which widens the robust kernel's variance by that factor."""
    structure = Structure(world, world.landmarks_seen_by(keyframes), reweights)
    keyframes = keyframes[~world.is_held(keyframes)]
    structure.refine()
    for widening in kernels if len(keyframes) else ():
        structure.linearise(widening)
        _step(world, structure, keyframes)
        structure.linearise(widening)
        structure.refine()


def _step(world: Map, structure: Structure, keyframes: Array) -> None:
    slots, poses = np.full(len(world.keyframes), -1), world.keyframes["T_map_camera"]
    slots[keyframes] = np.arange(len(keyframes))
    inside = slots[structure.keyframe] >= 0
    rows = np.flatnonzero(inside & _most_informative(structure, inside)[structure.landmark])
    damping = np.tile(_POSE_DAMPING, (len(keyframes), 1))
    twists, steps_m = solve_jointly(
        structure.system, structure.steps_alone(), rows, slots[structure.keyframe[rows]], damping
    )
    world.move_keyframes(keyframes, poses[keyframes] @ np.array([invert(from_twist(twist)) for twist in twists]))
    structure.move(steps_m)


def _most_informative(structure: Structure, inside: Array) -> Array:
    """Selects the landmarks that constrain the poses. Reflections have correlated errors, so the number is limited."""
    covariance = structure.observations["ray_covariance"]
    precision = structure.system.weights[:, 0] ** 2 / (covariance[:, 0] + covariance[:, 2])
    count = len(structure.landmarks)
    total, best = np.bincount(structure.landmark, precision, count), np.zeros(count)
    np.maximum.at(best, structure.landmark, precision)
    # A landmark's best observation only places it; the others constrain poses. Near ones fix translation.
    score = (total - best) / structure.range_m
    rows = np.flatnonzero(inside & (score[structure.landmark] > 0) & (structure.system.weights[:, 0] > 0.05))
    rows = rows[np.lexsort((-score[structure.landmark[rows]], structure.keyframe[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(structure.keyframe[rows], structure.keyframe[rows])
    chosen = np.zeros(count, bool)
    chosen[structure.landmark[rows[rank < _LANDMARKS_PER_KEYFRAME]]] = True
    return chosen
