"""Where a ray meets the scene."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import Vector, dot, moved, product, turned, unit, vector
from spec_slam.runtime.jit import kernel
from spec_slam.simulation.scene import BOX, ELLIPSOID

MISS = 1e9
WALLS = 6
_BATCH = 32


@kernel
def _axis(index: int, sign: float) -> Vector:
    return sign * (index == 0), sign * (index == 1), sign * (index == 2)


@kernel
def _hit_unit_shape(kind: int, origin: Vector, direction: Vector) -> tuple[float, Vector]:
    """Every shape is the overlap of slabs and a quadric, so one interval of the ray serves all three."""
    near, far, normal = -MISS, MISS, (0.0, 0.0, 1.0)
    first_slab = 0 if kind == BOX else 3 if kind == ELLIPSOID else 2
    for axis in range(first_slab, 3):
        side = math.copysign(1.0, direction[axis])
        enter = (-side - origin[axis]) / direction[axis]
        far = min(far, (side - origin[axis]) / direction[axis])
        if enter > near:
            near, normal = enter, _axis(axis, -side)
    if kind != BOX:
        curved = (1.0, 1.0, 1.0 if kind == ELLIPSOID else 0.0)
        start, step = product(origin, curved), product(direction, curved)
        a, b = dot(step, step), dot(start, step)
        discriminant = b * b - a * (dot(start, start) - 1)
        if discriminant <= 0:
            return MISS, normal
        enter = (-b - math.sqrt(discriminant)) / a
        far = min(far, (-b + math.sqrt(discriminant)) / a)
        if enter > near:
            near, normal = enter, moved(start, step, enter)
    return (near if 1e-5 < near < far else MISS), normal


def bounding_spheres(surfaces: Array) -> Array:
    """Rows of x, y, z and squared radius, laid out so that one ray is tested against many at once."""
    spheres = np.zeros((4, -(-len(surfaces) // _BATCH) * _BATCH), np.float32)
    spheres[3] = -1
    spheres[:3, WALLS : len(surfaces)] = surfaces["centre_m"][WALLS:].T
    spheres[3, WALLS : len(surfaces)] = 1.01 * (surfaces["half_size_m"][WALLS:] ** 2).sum(1)
    return spheres


@kernel
def _spheres_on_ray(spheres: Array, first: int, origin: Vector, direction: Vector) -> int:
    """One bit for each of a batch."""
    x, y, z = np.float32(origin[0]), np.float32(origin[1]), np.float32(origin[2])
    u, v, w = np.float32(direction[0]), np.float32(direction[1]), np.float32(direction[2])
    bits = 0
    for bit in range(_BATCH):
        at = np.uint64(first + bit)
        dx, dy, dz = spheres[0, at] - x, spheres[1, at] - y, spheres[2, at] - z
        along = dx * u + dy * v + dz * w
        bits |= (dx * dx + dy * dy + dz * dz - along * (along + abs(along)) * np.float32(0.5) < spheres[3, at]) << bit
    return bits


@kernel
def nearest_hit(
    surfaces: Array, spheres: Array, room_size_m: Array, origin: Vector, direction: Vector
) -> tuple[float, int, Vector]:
    """Distance, surface and normal. The room is closed, so something is always hit."""
    distance, index, normal = MISS, 0, (0.0, 0.0, 1.0)
    for axis in range(3):
        side = math.copysign(1.0, direction[axis])
        wall_m = room_size_m[axis] * (side + (axis == 2)) / 2
        reach = (wall_m - origin[axis]) / direction[axis]
        if reach < distance:
            distance, index, normal = reach, 2 * axis + (side > 0), _axis(axis, -side)
    for first in range(0, len(surfaces), _BATCH):
        bits = _spheres_on_ray(spheres, first, origin, direction)
        while bits:
            candidate = first + trailing_zeros(bits)
            bits &= bits - 1
            surface = surfaces[candidate]
            half, offset = vector(surface.half_size_m), moved(origin, vector(surface.centre_m), -1.0)
            cos, sin, shrink = surface.yaw_cos_sin[0], surface.yaw_cos_sin[1], (1 / half[0], 1 / half[1], 1 / half[2])
            start, step = product(turned(offset, cos, -sin), shrink), product(turned(direction, cos, -sin), shrink)
            reach, local_normal = _hit_unit_shape(surface.kind, start, step)
            if reach < distance:
                distance, index, normal = reach, candidate, unit(turned(product(local_normal, shrink), cos, sin))
    return distance, index, normal
