"""Vectors for kernels. They are tuples, which Numba keeps in registers."""

import math

from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import kernel

Vector = tuple[float, float, float]


@kernel
def vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def moved(a: Vector, b: Vector, factor: float) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def product(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@kernel
def turned(a: Vector, cos: float, sin: float) -> Vector:
    return cos * a[0] - sin * a[1], sin * a[0] + cos * a[1], a[2]
