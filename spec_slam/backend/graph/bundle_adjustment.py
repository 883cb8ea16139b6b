"""Bundle adjustment over any set of keyframes.

The landmarks are eliminated by a Schur complement in one kernel, since building a GTSAM factor for each observation
costs several times as much. Keyframes outside the set stay put. A sub-map's first always is, and so fixes the gauge.
"""

import numpy as np

from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, from_twist, invert
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel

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
    rows = rows[np.argsort(structure.landmark[rows], kind="stable")]
    slot, landmark, (covariance, alone_m) = (
        slots[structure.keyframe[rows]],
        structure.landmark[rows],
        structure.steps_alone(),
    )
    linearised = structure.residuals, structure.jacobians, structure.weights
    information, gradient, follows = _reduced(poses[keyframes], rows, slot, landmark, *linearised, covariance, alone_m)
    information += np.diag(np.tile(_POSE_DAMPING, len(keyframes)))
    twists = -np.linalg.solve(information, gradient).reshape(-1, 6)
    world.move_keyframes(keyframes, poses[keyframes] @ np.array([invert(from_twist(twist)) for twist in twists]))
    shifts_m = np.einsum("nij,ni->jn", follows, twists[slot])
    structure.move(alone_m - np.column_stack([np.bincount(landmark, axis, len(alone_m)) for axis in shifts_m]))


def _most_informative(structure: Structure, inside: Array) -> Array:
    """Selects the landmarks that constrain the poses. Reflections have correlated errors, so the number is limited."""
    covariance = structure.observations["ray_covariance"]
    precision = structure.weights[:, 0] ** 2 / (covariance[:, 0] + covariance[:, 2])
    count = len(structure.landmarks)
    total, best = np.bincount(structure.landmark, precision, count), np.zeros(count)
    np.maximum.at(best, structure.landmark, precision)
    # A landmark's best observation only places it; the others constrain poses. Near ones fix translation.
    score = (total - best) / structure.range_m
    rows = np.flatnonzero(inside & (score[structure.landmark] > 0) & (structure.weights[:, 0] > 0.05))
    rows = rows[np.lexsort((-score[structure.landmark[rows]], structure.keyframe[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(structure.keyframe[rows], structure.keyframe[rows])
    chosen = np.zeros(count, bool)
    chosen[structure.landmark[rows[rank < _LANDMARKS_PER_KEYFRAME]]] = True
    return chosen


@allocating_kernel
def _reduced(
    poses: Array,
    rows: Array,
    slot: Array,
    landmark: Array,
    residuals: Array,
    jacobians: Array,
    weights: Array,
    covariance: Array,
    alone_m: Array,
) -> tuple[Array, Array, Array]:
    """The poses' normal equations, and how each observation's landmark follows a twist of its keyframe."""
    information, gradient = np.zeros((len(poses), 6, len(poses), 6)), np.zeros((len(poses), 6))
    couplings, follows, first = np.zeros((len(rows), 6, 3)), np.empty((len(rows), 6, 3)), 0
    for i in range(len(rows)):
        row, k, point = rows[i], slot[i], landmark[i]
        first = first if landmark[first] == point else i
        for part in range(3):
            jacobian = jacobians[row, part]
            for a in range(6):
                weighted = weights[row, part] * jacobian[a]
                gradient[k, a] += weighted * residuals[row, part]
                for b in range(6):
                    information[k, a, k, b] += weighted * jacobian[b]
                for b in range(3):
                    couplings[i, a, b] += weighted * dot(vector(poses[k, b]), vector(jacobian[3:]))
        for a in range(6):
            gradient[k, a] += dot(vector(couplings[i, a]), vector(alone_m[point]))
            for b in range(3):
                follows[i, a, b] = dot(vector(couplings[i, a]), vector(covariance[point, b]))
        for other in range(first, i + 1):
            for a in range(6):
                for b in range(6):
                    shared = dot(vector(follows[i, a]), vector(couplings[other, b]))
                    information[k, a, slot[other], b] -= shared
                    information[slot[other], b, k, a] -= shared * (other < i)
    return information.reshape(gradient.size, gradient.size), gradient.ravel(), follows
