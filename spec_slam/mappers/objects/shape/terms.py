"""How badly a placed shape fits the evidence, after DSP-SLAM: on its surface, in free space and in outline.

A *state* is the box's centre, its heading, the logarithms of its sides, and the code.
"""

from typing import NamedTuple

import numpy as np

from spec_slam.geometry.poses import Array, about_z
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence

CENTRE, HEADING, LOG_SIZE, CODE = slice(0, 3), 3, slice(4, 7), slice(7, None)
_SHAPE_ERROR = 0.01  # of the size: what no code can mend
# Neighbouring pixels err alike, so each term counts as only so many independent readings.
_SURFACE, _PASS, _HIT = range(3)
_WEIGHTS = np.array([60.0, 120.0, 40.0])
_KERNEL = 12.0
_STEPS = (np.arange(7) + 0.5) / 7
_FINER = np.array([-0.4, 0, 0.4])  # of the spacing of those


class Misfit(NamedTuple):
    cost: float
    information: Array
    gradient: Array
    explained: float
    """The share of points that lie on the surface."""
    blocked: float
    """The share of free rays that the shape is in the way of."""


def misfit(prior: Prior, state: Array, evidence: Evidence, count: int, softness: float) -> Misfit:
    """Of the first `count` points and a like number of rays. `softness` widens each deviation."""
    half_m, rotation = np.exp(state[LOG_SIZE]) / 2, about_z(state[HEADING])
    passes, hits, points_m = evidence.passes[:count], evidence.hits[: count // 3], evidence.points_m[:count]
    rays_m = (np.concatenate([passes, hits]) - np.outer([1, 0, 0], state[CENTRE])) @ rotation
    closest, reached, near = _closest(prior, state[CODE], rays_m / half_m, len(passes))
    points = np.vstack([(points_m - state[CENTRE]) @ rotation / half_m, closest])
    kinds = np.append(np.full(len(points_m), _SURFACE), np.where(near < len(passes), _PASS, _HIT))
    distances, by_point, by_code = prior.linearised(points, state[CODE])
    # The box is stretched, so distances are brought to metres along the surface's normal.
    metres = np.linalg.norm(by_point, axis=1) / (np.linalg.norm(by_point / half_m, axis=1) + 1e-9)
    errors_m, by_position, by_code = distances * metres, by_point / half_m * metres[:, None], by_code * metres[:, None]
    errors_m *= np.choose(kinds, [True, distances < 0, distances > 0])
    # A ray through a thin board is hardly inside it, however far in from the edge. The outline says how far.
    retreats_m = np.vstack([0 * points_m, rays_m[near, 2] * reached[:, None]])
    lengths_m = np.linalg.norm(retreats_m, axis=1)
    deep = (kinds == _PASS) & (errors_m < 0) & (lengths_m > -errors_m)
    errors_m[deep], by_position[deep] = -lengths_m[deep], -retreats_m[deep] / lengths_m[deep, None]
    local_m = points * half_m
    by_heading = by_position[:, 0] * local_m[:, 1] - by_position[:, 1] * local_m[:, 0]
    jacobian = np.column_stack([-by_position @ rotation.T, by_heading, -by_position * local_m, by_code])

    range_m = np.linalg.norm(evidence.cameras_m - state[CENTRE], axis=1).min()
    sigmas_m = np.append(evidence.sigmas_m[:count], np.full(len(closest), range_m * evidence.pixel_rad))
    sigmas_m = softness * np.hypot(sigmas_m, _SHAPE_ERROR * evidence.extent_m)
    squares = (errors_m / sigmas_m) ** 2
    weights = (_WEIGHTS / np.maximum([len(points_m), len(passes), len(hits)], 30))[kinds] * evidence.worth
    # The Geman-McClure kernel, since masks include background and mirrors give false depth.
    weighted_jacobian = jacobian * (weights * (errors_m != 0) / (sigmas_m**2 * (1 + squares / _KERNEL) ** 2))[:, None]
    wrong = squares * softness**2 > 4
    explained, blocked = 1 - wrong[kinds == _SURFACE].mean(), wrong[kinds == _PASS].sum() / max(len(passes), 1)
    cost = float(weights @ (squares / (1 + squares / _KERNEL))) / 2
    return Misfit(cost, weighted_jacobian.T @ jacobian, weighted_jacobian.T @ errors_m, explained, blocked)


def _closest(prior: Prior, code: Array, rays: Array, passes: int) -> tuple[Array, Array, Array]:
    """Where each ray that matters comes closest to the shape, after how many steps, and which rays those are."""
    starts, steps = rays[:, 0], rays[:, 1] + 1e-12
    walls = (np.array([-1.05, 1.05])[:, None, None] - starts) / steps
    enter, leave = np.maximum(walls.min(0).max(1), 0), walls.max(0).min(1)
    leave[:passes] = np.minimum(leave[:passes], 1)
    near = np.flatnonzero((enter < leave) | (np.arange(len(rays)) >= passes))
    spacings = (leave - enter) / len(_STEPS)
    reached, distances = _least(prior, code, rays[near], enter[near, None] + np.outer((leave - enter)[near], _STEPS))
    # Most rays are settled by now: a hit that is inside, or a pass that a finer search could not bring inside.
    slack = _FINER[-1] * (spacings * np.linalg.norm(steps, axis=1))[near]
    unsettled = np.where(near < passes, distances < slack, distances > 0)
    near, reached = near[unsettled], reached[unsettled, None]
    ends = np.sort([enter[near, None], leave[near, None]], axis=0)
    reached = _least(prior, code, rays[near], np.clip(reached + np.outer(spacings[near], _FINER), *ends))[0]
    return starts[near] + reached[:, None] * steps[near], reached, near


def _least(prior: Prior, code: Array, rays: Array, reached: Array) -> tuple[Array, Array]:
    """Of these numbers of steps along each ray, the one with the least distance, and that distance."""
    points = rays[:, None, 0] + reached[..., None] * rays[:, None, 1]
    distances = prior.distances(points.reshape(-1, 3), code).reshape(reached.shape)
    return reached[np.arange(len(rays)), distances.argmin(1)], distances.min(1)
