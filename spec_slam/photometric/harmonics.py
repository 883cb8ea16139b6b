"""Matte surfaces under any unknown lighting, by its first 4 or 9 spherical harmonics (Basri et al. 2007)."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import expm
from scipy.optimize import least_squares

from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import linear_alignment, unit, weighted_fit

_SAMPLE, _ROUNDS = 4000, 12
_DEGREE, _RIDGE = 3, 1e-5
_METRIC = np.array([-1.0, 1, 1, 1])


def four_harmonics(values: Array, rough: Array) -> Array:
    """Albedo times normal. `rough` normals, zero where unknown, fix what the images leave free."""
    some = np.s_[:: len(values) // _SAMPLE + 1]
    _, spreads, axes = np.linalg.svd(values[some], full_matrices=False)
    mixes = values @ axes[:4].T / spreads[:4]
    # The true four are albedo and albedo times normal, which lie on a cone.
    first, second = np.triu_indices(4)
    form, directions = np.zeros((4, 4)), unit(mixes[some])
    form[first, second] = np.linalg.svd(directions[:, first] * directions[:, second], full_matrices=False)[2][-1]
    scales, turned = np.linalg.eigh(form + form.T)
    if scales[1] < -abs(scales[2]) or (scales < 0).sum() == 3:
        scales, turned = -scales[::-1], turned[:, ::-1]
    cone = mixes @ turned * np.sqrt(np.abs(scales))
    cone *= np.sign(np.median(cone[:, 0]))
    return _lorentz_aligned(cone, rough, some)


def nine_harmonics(values: Array, rough: Array) -> Array:
    """From the four, by turns: the lighting for these normals, and the normals for that lighting."""
    some, start = np.s_[:: len(values) // _SAMPLE + 1], four_harmonics(values, rough)
    axes = np.linalg.svd(values[some], full_matrices=False)[2][:9]
    mixes, scaled = values @ axes.T, start[some]
    for _ in range(_ROUNDS):
        lighting = np.linalg.lstsq(_harmonics(scaled), mixes[some], rcond=None)[0]
        scaled = _stepped(mixes[some], scaled, lighting)
        scaled = scaled @ linear_alignment(scaled, rough[some])
    lighting = np.linalg.lstsq(_harmonics(scaled), mixes[some], rcond=None)[0]
    for _ in range(6):
        start = _stepped(mixes, start, lighting)
    return start


def straightened(normals: Array, rough: Array) -> Array:
    """Omitting higher harmonics biases similar normals similarly, so one cubic fitted to `rough` corrects them."""
    factors = [*normals.T, np.ones(len(normals))]
    terms = np.column_stack([np.prod(each, axis=0) for each in combinations_with_replacement(factors, _DEGREE)])
    known = np.flatnonzero(rough.any(1))
    known = known[:: len(known) // _SAMPLE + 1]
    sample, wanted, weights = terms[known], (rough - normals)[known], np.ones(len(known))
    for _ in range(3):
        weighted = sample.T * weights / len(known)
        bend = np.linalg.solve(weighted @ sample + _RIDGE * np.eye(len(weighted)), weighted @ wanted)
        errors = np.linalg.norm(sample @ bend - wanted, axis=1)
        weights = 1 / (1 + (errors / (2 * np.median(errors) + 1e-9)) ** 2)
    return unit(normals + terms @ bend)


def albedo_of(values: Array, normals: Array) -> Array:
    """By turns with the lighting, from an even albedo."""
    some, albedo = np.s_[:: len(values) // _SAMPLE + 1], np.ones(len(values))
    basis = _harmonics(normals)
    for _ in range(3):
        shading = basis @ np.linalg.lstsq(basis[some] * albedo[some, None], values[some], rcond=None)[0]
        albedo = np.maximum((values * shading).sum(1) / (shading**2).sum(1), 1e-6)
    return albedo


def _harmonics(scaled: Array) -> Array:
    albedo, (x, y, z) = np.linalg.norm(scaled, axis=1), unit(scaled).T
    return albedo[:, None] * np.column_stack(
        [np.ones_like(x), x, y, z, 3 * z * z - 1, x * y, x * z, y * z, x * x - y * y]
    )


def _stepped(mixes: Array, scaled: Array, lighting: Array) -> Array:
    """One damped Gauss-Newton step for each pixel."""
    now, size = _harmonics(scaled) @ lighting, np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-12
    jacobian = np.dstack(
        [(_harmonics(scaled + 1e-4 * size * axis) @ lighting - now) / (1e-4 * size) for axis in np.eye(3)]
    )
    step = weighted_fit(mixes - now, jacobian, np.ones_like(now))
    return scaled + step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True) / (0.3 * size), 1)


def _lorentz_aligned(cone: Array, rough: Array, some: slice) -> Array:
    """The cone leaves a Lorentz transformation free."""
    known = rough[some].any(1)
    sample, wanted = unit(cone[some][known]), rough[some][known]
    left, _, right = np.linalg.svd(sample[:, 1:].T @ wanted)

    def moved(points: Array, twist: Array, mirror: float) -> Array:
        generator = np.zeros((4, 4))
        generator[np.triu_indices(4, 1)] = twist
        turned = np.column_stack([points[:, 0], points[:, 1:] @ (left * [1, 1, mirror]) @ right])
        return (turned @ expm((generator - generator.T) * _METRIC))[:, 1:]

    fits = {
        mirror: least_squares(
            lambda twist, m=mirror: (unit(moved(sample, twist, m)) - wanted).ravel(),
            np.zeros(6),
            loss="soft_l1",
            f_scale=0.1,
        )
        for mirror in (1.0, -1.0)
    }
    mirror = min(fits, key=lambda each: fits[each].cost)
    return moved(cone, fits[mirror].x, mirror)
