"""One Gauss-Newton step of bundle adjustment, with the points eliminated by a Schur complement.

It runs in kernels, since building a GTSAM factor for each observation costs several times as much.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel

_DENSE_POSES = 50


class Linearisation(NamedTuple):
    """One row for each observation, with three whitened residuals."""

    point: Array
    residuals: Array
    weights: Array
    pose_jacobians: Array
    point_jacobians: Array


class PointSteps(NamedTuple):
    """Each point's covariance and step if the poses stay."""

    covariance: Array
    steps: Array


def solve_points(system: Linearisation, damping: Array) -> PointSteps:
    """`damping` is added to each point's Hessian. An infinite one holds the point."""
    return PointSteps(*_solve_points(system.point, system.residuals, system.weights, system.point_jacobians, damping))


def solve_jointly(
    system: Linearisation, points: PointSteps, rows: Array, slots: Array, pose_damping: Array
) -> tuple[Array, Array, Array]:
    """The twist of each free pose, the step of each point, and the poses' Hessian.

    `rows` are the observations that constrain the free poses, and `slots` say which pose made each.
    `pose_damping` has six values for each free pose.
    """
    order = np.argsort(system.point[rows], kind="stable")
    rows, slots = rows[order], slots[order]
    hessian, gradient, gains = _reduce(len(pose_damping), rows, slots, *system, *points)
    hessian[np.diag_indices_from(hessian)] += pose_damping.ravel()
    solve = np.linalg.solve if len(pose_damping) < _DENSE_POSES else _solve_sparse
    twists = -solve(hessian, gradient).reshape(-1, 6)
    shifts = np.einsum("nij,ni->jn", gains, twists[slots])
    count = len(points.steps)
    return (
        twists,
        points.steps - np.column_stack([np.bincount(system.point[rows], axis, count) for axis in shifts]),
        hessian,
    )


def _solve_sparse(hessian: Array, gradient: Array) -> Array:
    """A long path's Hessian is a narrow band, but for its loops."""
    return np.asarray(splu(csc_array(hessian), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(gradient))


@allocating_kernel
def _solve_points(
    point: Array, residuals: Array, weights: Array, jacobians: Array, damping: Array
) -> tuple[Array, Array]:
    count = len(damping)
    hessian, gradient = np.zeros((count, 3, 3)), np.zeros((count, 3))
    for i in range(len(point)):
        for row in range(3):
            for a in range(3):
                weighted = weights[i, row] * jacobians[i, row, a]
                gradient[point[i], a] += weighted * residuals[i, row]
                for b in range(3):
                    hessian[point[i], a, b] += weighted * jacobians[i, row, b]
    covariance, steps = np.zeros((count, 3, 3)), np.zeros((count, 3))
    for each in range(count):
        if np.isinf(damping[each]):
            continue
        matrix = hessian[each]
        for a in range(3):
            matrix[a, a] += damping[each]
        for a in range(3):
            for b in range(3):
                c, d, e, f = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
                covariance[each, a, b] = matrix[c, e] * matrix[d, f] - matrix[c, f] * matrix[d, e]
        determinant = dot(vector(matrix[0]), vector(covariance[each, 0]))
        for a in range(3):
            for b in range(3):
                covariance[each, a, b] /= determinant
            steps[each, a] = -dot(vector(covariance[each, a]), vector(gradient[each]))
    return covariance, steps


@allocating_kernel
def _reduce(
    poses: int,
    rows: Array,
    slots: Array,
    points: Array,
    residuals: Array,
    weights: Array,
    pose_jacobians: Array,
    point_jacobians: Array,
    covariance: Array,
    steps: Array,
) -> tuple[Array, Array, Array]:
    """The poses' normal equations, and how each observation's point responds to a twist of its pose."""
    hessian, gradient = np.zeros((poses, 6, poses, 6)), np.zeros((poses, 6))
    couplings, gains, first = np.zeros((len(rows), 6, 3)), np.empty((len(rows), 6, 3)), 0
    for i in range(len(rows)):
        row, k = rows[i], slots[i]
        point = points[row]
        first = first if points[rows[first]] == point else i
        for part in range(3):
            for a in range(6):
                weighted = weights[row, part] * pose_jacobians[row, part, a]
                gradient[k, a] += weighted * residuals[row, part]
                for b in range(6):
                    hessian[k, a, k, b] += weighted * pose_jacobians[row, part, b]
                for b in range(3):
                    couplings[i, a, b] += weighted * point_jacobians[row, part, b]
        for a in range(6):
            gradient[k, a] += dot(vector(couplings[i, a]), vector(steps[point]))
            for b in range(3):
                gains[i, a, b] = dot(vector(couplings[i, a]), vector(covariance[point, b]))
        for other in range(first, i + 1):
            for a in range(6):
                for b in range(6):
                    shared = dot(vector(gains[i, a]), vector(couplings[other, b]))
                    hessian[k, a, slots[other], b] -= shared
                    hessian[slots[other], b, k, a] -= shared * (other < i)
    return hessian.reshape(gradient.size, gradient.size), gradient.ravel(), gains
