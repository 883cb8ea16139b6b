"""Rigid poses as 4x4 matrices. `T_a_b` takes points from frame b to frame a.

A twist is a rotation vector followed by a translation, in GTSAM's order.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from spec_slam.runtime.jit import allocating_kernel

Array = NDArray[Any]

# REP 103: a body has x forward and z up; an optical frame has z forward and y down.
T_BODY_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


_IDENTITY, _THREE_HALVES = np.eye(4), 1.5 * np.eye(3)


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> Array:
    pose = _IDENTITY.copy()
    pose[:3, :3] = rotation
    pose[:3, 3] = translation
    return pose


def invert(pose: Array) -> Array:
    rotation = pose[:3, :3].T
    return make_pose(rotation, -rotation @ pose[:3, 3])


def transform(pose: Array, points: Array) -> Array:
    return points @ pose[:3, :3].T + pose[:3, 3]


@allocating_kernel
def retract_points(points: Array, twist: Array, fractions: Array) -> Array:
    """Applies a fraction of a small twist to each point, to first order."""
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        for axis in range(3):
            a, b = (axis + 1) % 3, (axis + 2) % 3
            shift = twist[a] * points[i, b] - twist[b] * points[i, a] + twist[3 + axis]
            moved[i, axis] = points[i, axis] + fractions[i] * shift
    return moved


def about_z(turn_rad: float) -> Array:
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def from_twist(twist: Array) -> Array:
    return make_pose(cv2.Rodrigues(twist[:3])[0], twist[3:])


def to_twist(pose: Array) -> Array:
    return np.concatenate([cv2.Rodrigues(pose[:3, :3])[0].ravel(), pose[:3, 3]])


def orthonormalised(pose: Array) -> Array:
    """Rounding errors grow exponentially in a loop of products and inverses unless they are removed."""
    rotation = pose[:3, :3]
    return make_pose(rotation @ (_THREE_HALVES - 0.5 * rotation.T @ rotation), pose[:3, 3])


def adjoint(T_a_b: Array) -> Array:
    """The 6x6 matrix that takes a small twist from frame b to frame a."""
    matrix, rotation, (x, y, z) = np.zeros((6, 6)), T_a_b[:3, :3], T_a_b[:3, 3]
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[3:, :3] = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ rotation
    return matrix


def moved_covariance(T_a_b: Array, covariance: Array) -> Array:
    """Of a twist, from frame b to frame a."""
    moved = adjoint(T_a_b)
    return moved @ covariance @ moved.T


def scaled(poses: Array, factor: Array | float) -> Array:
    """One pose or a stack, with translations in another unit."""
    poses = poses.copy()
    poses[..., :3, 3] *= np.asarray(factor)[..., None]
    return poses


def scaled_covariance(covariance: Array, factor: float) -> Array:
    factors = np.array([1, 1, 1, factor, factor, factor])
    return covariance * factors * factors[:, None]


def separation(a: Array, b: Array) -> tuple[float, float]:
    """How far apart two poses are, in radians and in metres."""
    twist = to_twist(invert(a) @ b)
    return math.hypot(*twist[:3]), math.hypot(*twist[3:])


def levelling(down: Array) -> Array:
    """The smallest turn that takes a unit vector to -z."""
    axis = np.cross(down, [0, 0, -1])
    axis = axis / np.linalg.norm(axis) if axis.any() else np.eye(3)[0]
    return from_twist(np.append(axis * np.arccos(np.clip(-down[2], -1, 1)), [0, 0, 0]))


def from_quaternion(translation: ArrayLike, xyzw: ArrayLike) -> Array:
    return make_pose(Rotation.from_quat(xyzw).as_matrix(), translation)


def quaternion_xyzw(poses: Array) -> Array:
    """Of one pose, or of a stack of them."""
    return np.asarray(Rotation.from_matrix(poses[..., :3, :3]).as_quat(canonical=True))


def fit_rigid(source: Array, target: Array) -> Array:
    """The pose that takes `source` points closest to `target` points, in least squares."""
    source_mean, target_mean = source.mean(0), target.mean(0)
    left, _, right = np.linalg.svd((target - target_mean).T @ (source - source_mean))
    rotation = left @ np.diag([1, 1, np.sign(np.linalg.det(left @ right))]) @ right
    return make_pose(rotation, target_mean - rotation @ source_mean)


def view_change_rad(a: Array, b: Array, range_m: float = 1.5) -> float:
    """The most by which a point at that range shifts in the view, from one pose to the other."""
    turn_rad, shift_m = separation(a, b)
    return turn_rad + shift_m / range_m


def rotations(vectors: Array) -> Array:
    """The exponential map, for any stack of rotation vectors."""
    angles = np.linalg.norm(vectors, axis=-1)[..., None, None] + 1e-30
    cross = np.cross(np.eye(3), vectors[..., None, :])
    return np.eye(3) + np.sin(angles) / angles * cross + 2 * (np.sin(angles / 2) / angles) ** 2 * cross @ cross


def rotation_vectors(matrices: Array) -> Array:
    """The logarithm, for any stack of rotations by less than half a turn."""
    axes = (matrices[..., [2, 0, 1], [1, 2, 0]] - matrices[..., [1, 2, 0], [2, 0, 1]]) / 2
    sines = np.linalg.norm(axes, axis=-1, keepdims=True) + 1e-30
    return axes * np.arctan2(sines, (np.einsum("...ii", matrices)[..., None] - 1) / 2) / sines


def inverses(poses: Array) -> Array:
    """Of any stack."""
    inverted = poses.copy()
    inverted[..., :3, :3] = poses[..., :3, :3].swapaxes(-1, -2)
    inverted[..., :3, 3:] = -inverted[..., :3, :3] @ poses[..., :3, 3:]
    return inverted
