"""Bundle adjustment over any set of keyframes.

Keyframes outside the set stay put. So does a sub-map's first, which fixes the gauge.
"""

from typing import NamedTuple

import numpy as np

from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import MIN_SHARED, Map
from spec_slam.geometry.poses import Array, from_twist, invert
from spec_slam.solvers.schur import Linearisation, solve_jointly

# Holds a keyframe that has lost nearly all its landmarks where odometry put it: 0.03 rad and 0.1 m.
_POSE_DAMPING = np.array([0.03] * 3 + [0.1] * 3) ** -2
_SLACK = 0.01  # of that, where it would pass for knowledge of a shared parameter
_LANDMARKS_PER_KEYFRAME = 160
_OFFSET_SIGMAS = 1.0  # of one reading. The prior is tight, since other errors of calibration can pass for an offset
_TOLERATED_COST = 1.1  # a step is found from some landmarks, and judged by all
_STEP_SHARES, _REFINEMENTS = (1.0, 0.3, 0.1), 2


def adjust(
    world: Map, keyframes: Array, reweights: bool, kernels: tuple[float, ...] = (1.0,), fits_offset: bool = False
) -> tuple[Array, Array]:
    """One Gauss-Newton step for each of `kernels`, which widens the robust kernel's variance by that factor.

    The edges that landmarks span are measured anew. Gives the keyframes that were free, and their Hessian.
    """
    structure, hessian = Structure(world, world.landmarks_seen_by(keyframes), reweights), np.zeros((0, 0))
    keyframes = keyframes[~world.is_held(keyframes)]
    structure.refine()
    for widening in kernels if len(keyframes) else ():
        structure.linearise(widening)
        if fits_offset:
            _step_offset(world, structure, keyframes)
            structure.linearise(widening)
        hessian = _step(world, structure, keyframes, widening)
        structure.refine()
    edges = world.edges
    is_adjusted = np.isin(edges["first"], keyframes) | np.isin(edges["second"], keyframes)
    world.measure_edges(np.flatnonzero(is_adjusted & (edges["shared"] >= MIN_SHARED)))
    return keyframes, hessian


def _step(world: Map, structure: Structure, keyframes: Array, widening: float) -> Array:
    """A long chain bends easily, so a full step may overshoot. It is shortened until the cost allows it."""
    twists, steps_m, hessian, _ = _solve(world, structure, keyframes, structure.system)
    poses, positions_m, cost = world.keyframes["T_map_camera"][keyframes], structure.positions_m, structure.cost
    for share in _STEP_SHARES:
        _apply(world, structure, keyframes, share * twists, share * steps_m)
        for refinement in range(_REFINEMENTS + 1):  # landmarks that had no say in the step must first follow it
            if refinement:
                structure.refine()
            structure.linearise(widening)
            if structure.cost < _TOLERATED_COST * cost:
                return hessian
        world.move_keyframes(keyframes, poses)
        world.place_landmarks(structure.landmarks, position_m=positions_m)
        structure.linearise(widening)
    return hessian


class SharedStep(NamedTuple):
    """The normal equations of parameters that every observation has, once poses and landmarks have given way."""

    information: Array
    gradient: Array
    twists: Array
    steps_m: Array
    """How the poses and the landmarks respond to each parameter."""

    @classmethod
    def of(cls, world: Map, structure: Structure, keyframes: Array, jacobians: Array) -> "SharedStep":
        """Solving for a parameter's own residuals gives the response to it."""
        system, all_twists, unexplained, responses = structure.system, np.zeros((len(world.keyframes), 6)), [], []
        for jacobian in jacobians:
            twists, steps_m, _, used = _solve(world, structure, keyframes, system._replace(residuals=jacobian), _SLACK)
            all_twists[keyframes] = twists
            by_pose = np.einsum("nij,nj->ni", system.pose_jacobians, all_twists[structure.keyframe])
            unexplained.append(
                jacobian + by_pose + np.einsum("nij,nj->ni", system.point_jacobians, steps_m[structure.landmark])
            )
            responses.append((twists, steps_m))
        weighted = (system.weights * used[structure.landmark, None] * unexplained).reshape(len(jacobians), -1)
        twists, steps_m = map(np.array, zip(*responses, strict=True))
        return cls(
            weighted @ jacobians.reshape(len(jacobians), -1).T, weighted @ system.residuals.ravel(), twists, steps_m
        )

    def follow(self, world: Map, structure: Structure, keyframes: Array, step: Array) -> None:
        _apply(world, structure, keyframes, np.tensordot(step, self.twists, 1), np.tensordot(step, self.steps_m, 1))


def _step_offset(world: Map, structure: Structure, keyframes: Array) -> None:
    """A stereo pair that is a little out of true has the same error in every inverse depth, which parallax reveals."""
    depth_weights = structure.observations["inverse_depth_weight_m"]
    if not depth_weights.any():
        return
    shared = SharedStep.of(world, structure, keyframes, np.outer(depth_weights, [0, 0, -1.0])[None])
    prior = (np.median(depth_weights[depth_weights > 0]) / _OFFSET_SIGMAS) ** 2
    step_per_m = -(shared.gradient + prior * world.depth_offset_per_m) / (shared.information[0] + prior)
    world.shift_inverse_depths(step_per_m[0])
    structure.observations["inverse_depth_per_m"] += step_per_m[0]
    shared.follow(world, structure, keyframes, step_per_m)


def _solve(
    world: Map, structure: Structure, keyframes: Array, system: Linearisation, share: float = 1.0
) -> tuple[Array, ...]:
    """Twists, landmarks' steps, the poses' Hessian, and which landmarks had a say. `share` scales the damping."""
    slots = np.full(len(world.keyframes), -1)
    slots[keyframes] = np.arange(len(keyframes))
    inside = slots[structure.keyframe] >= 0
    used = _most_informative(structure, inside)
    rows, damping = (
        np.flatnonzero(inside & used[structure.landmark]),
        np.tile(share * _POSE_DAMPING, (len(keyframes), 1)),
    )
    return *solve_jointly(system, structure.steps_alone(system), rows, slots[structure.keyframe[rows]], damping), used


def _apply(world: Map, structure: Structure, keyframes: Array, twists: Array, steps_m: Array) -> None:
    poses = world.keyframes["T_map_camera"][keyframes]
    world.move_keyframes(keyframes, poses @ np.array([invert(from_twist(twist)) for twist in twists]))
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
