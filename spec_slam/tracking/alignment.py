"""Finds each landmark's stored patch in the image, to a fraction of a pixel.

The patch is warped to the present view, and the image's brightness is free to differ by a gain and an
offset, as in D3VO. Every frame is compared with the same stored patch, so a track does not drift.
"""

import math
from typing import NamedTuple

import numpy as np

from spec_slam.core.geometry import Array
from spec_slam.core.jit import allocating_kernel, kernel
from spec_slam.core.messages import PATCH_PX
from spec_slam.tracking.pyramid import LEVELS, Pyramid

_HALF = 5
_SIDE = 2 * _HALF + 1
_AREA = _SIDE * _SIDE
_ITERATIONS = 8
_MIN_CORRELATION = 0.8
_MAX_SHIFT_PX = 4.0
_SEARCH_STEP_PX, _SEARCH_STEPS = 2.0, 20
_NOISE_GRADIENT = 0.1  # the share of the misfit that shows up in the structure tensor
_NOISE_CORRELATION = 6.0  # blur makes about this many neighbouring pixels share their noise


class Alignment(NamedTuple):
    found: Array
    pixels: Array
    covariance_px2: Array
    """xx, xy, yy: from the patch's gradients, and how poorly it fitted."""


def align(pyramid: Pyramid, patches: Array, rows: Array, warps: Array, guesses: Array, reach: Array) -> Alignment:
    """`warps` (n, 2, 2) hold, row by row, where one patch pixel to the right and one down go in the image.

    Each patch is looked for along the line from its guess minus its `reach` to its guess plus it.
    """
    results = _align_all(pyramid.levels, pyramid.scales, patches, rows, warps, guesses, reach)
    return Alignment(results[:, 2] > 0, results[:, :2], results[:, 2:])


@allocating_kernel
def _align_all(
    levels: tuple[Array, ...], scales: Array, patches: Array, rows: Array, warps: Array, guesses: Array, reach: Array
) -> Array:
    results = np.zeros((len(rows), 5))
    bordered, model = np.empty((_SIDE + 2, _SIDE + 2), np.float32), np.empty((4, _AREA), np.float32)
    for i in range(len(rows)):
        a, b, c, d = warps[i, 0, 0], warps[i, 1, 0], warps[i, 0, 1], warps[i, 1, 1]
        area = a * d - b * c
        if not 0.4 < area < 2.0 ** (LEVELS + 1):
            continue
        level = min(max(round(math.log2(area)), 0), LEVELS - 1)
        sx, sy = scales[level, 0], scales[level, 1]
        if not _warp_patch(patches[rows[i]], d * sx / area, -b * sy / area, -c * sx / area, a * sy / area, bordered):
            continue
        x, y = (guesses[i, 0] + 0.5) / sx - 0.5, (guesses[i, 1] + 0.5) / sy - 0.5
        x, y, xx, xy, yy = _align_one(levels[level], bordered, model, x, y, reach[i, 0] / sx, reach[i, 1] / sy)
        results[i, 0], results[i, 1] = (x + 0.5) * sx - 0.5, (y + 0.5) * sy - 0.5
        results[i, 2], results[i, 3], results[i, 4] = xx * sx * sx, xy * sx * sy, yy * sy * sy
    return results


@kernel
def _warp_patch(patch: Array, a: float, b: float, c: float, d: float, out: Array) -> bool:
    """False if the view is so oblique or distant that the window reaches well past the patch."""
    centre, edge = PATCH_PX // 2, np.float32(PATCH_PX - 1.001)
    if _HALF * max(abs(a) + abs(b), abs(c) + abs(d)) > 1.15 * centre:
        return False
    for row in range(_SIDE + 2):
        for column in range(_SIDE + 2):
            u, v = column - _HALF - 1, row - _HALF - 1
            x = min(max(np.float32(centre + a * u + b * v), np.float32(0)), edge)
            y = min(max(np.float32(centre + c * u + d * v), np.float32(0)), edge)
            left, top = np.uint32(x), np.uint32(y)
            right, bottom, x, y = left + np.uint32(1), top + np.uint32(1), x - np.float32(left), y - np.float32(top)
            upper = patch[top, left] + x * (np.float32(patch[top, right]) - patch[top, left])
            lower = patch[bottom, left] + x * (np.float32(patch[bottom, right]) - patch[bottom, left])
            out[row, column] = upper + y * (lower - upper)
    return True


@kernel
def _dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for at in range(_AREA):
        total += a[at] * b[at]
    return float(total)


@kernel
def _centre(values: Array) -> None:
    total = np.float32(0)
    for at in range(_AREA):
        total += values[at]
    for at in range(_AREA):
        values[at] -= total / np.float32(_AREA)


@kernel
def _sample_window(image: Array, x: float, y: float, out: Array) -> None:
    left, top = int(x), int(y)
    across, down = np.float32(x - left), np.float32(y - top)
    for row in range(_SIDE):
        upper, lower = image[top - _HALF + row, left - _HALF :], image[top - _HALF + row + 1, left - _HALF :]
        line = out[row * _SIDE :]
        previous = upper[0] + down * (np.float32(lower[0]) - upper[0])
        for column in range(_SIDE):
            following = upper[column + 1] + down * (np.float32(lower[column + 1]) - upper[column + 1])
            line[column] = previous + across * (following - previous)
            previous = following


@kernel
def _fits(image: Array, x: float, y: float) -> bool:
    return bool(_HALF <= x < image.shape[1] - _HALF - 1 and _HALF <= y < image.shape[0] - _HALF - 1)


@kernel
def _search_line(
    image: Array, template: Array, window: Array, x: float, y: float, reach_x: float, reach_y: float
) -> tuple[float, float]:
    """The best-correlated place on the line; outside the image if another is nearly as good."""
    length = math.hypot(reach_x, reach_y)
    steps = int(min(length / _SEARCH_STEP_PX, _SEARCH_STEPS))
    if steps == 0:
        return x, y
    step_x, step_y = reach_x * _SEARCH_STEP_PX / length, reach_y * _SEARCH_STEP_PX / length
    energy, best_step, best, rival = _dot(template, template), -2 * steps - 2, 0.0, 0.0
    for step in range(-steps, steps + 1):
        if _fits(image, x + step * step_x, y + step * step_y):
            _sample_window(image, x + step * step_x, y + step * step_y, window)
            _centre(window)
            correlation = _dot(template, window) / math.sqrt(energy * _dot(window, window) + 1e-3)
            if abs(step - best_step) > 2:
                rival = max(rival, min(best, correlation))
            if correlation > best:
                best_step, best = step, correlation
    return (x + best_step * step_x, y + best_step * step_y) if 1 - best < 0.6 * (1 - rival) else (-1.0, -1.0)


@kernel
def _align_one(
    image: Array, bordered: Array, model: Array, x: float, y: float, reach_x: float, reach_y: float
) -> tuple[float, ...]:
    """Inverse-compositional Lucas-Kanade. Gives x, y and their covariance, which is 0 on failure."""
    failure = (0.0, 0.0, 0.0, 0.0, 0.0)
    template, gradient_x, gradient_y, window = model[0], model[1], model[2], model[3]
    for row in range(_SIDE):
        for column in range(_SIDE):
            at = row * _SIDE + column
            template[at] = bordered[row + 1, column + 1]
            gradient_x[at] = np.float32(0.5) * (bordered[row + 1, column + 2] - bordered[row + 1, column])
            gradient_y[at] = np.float32(0.5) * (bordered[row + 2, column + 1] - bordered[row, column + 1])
    # Taking the offset's and the gain's directions out of the gradients solves for both implicitly.
    _centre(template)
    energy = _dot(template, template)
    for gradient in (gradient_x, gradient_y):
        _centre(gradient)
        share = np.float32(_dot(gradient, template) / energy)
        for at in range(_AREA):
            gradient[at] -= share * template[at]
    xx, xy, yy = _dot(gradient_x, gradient_x), _dot(gradient_x, gradient_y), _dot(gradient_y, gradient_y)
    determinant = xx * yy - xy * xy
    if not determinant > 1e-3:
        return failure

    start_x, start_y = x, y = _search_line(image, template, window, x, y, reach_x, reach_y)
    for _ in range(_ITERATIONS):
        if not _fits(image, x, y) or math.hypot(x - start_x, y - start_y) > _MAX_SHIFT_PX:
            return failure
        _sample_window(image, x, y, window)
        _centre(window)
        gain = math.sqrt(energy / (_dot(window, window) + 1e-3))
        pull_x, pull_y = gain * _dot(gradient_x, window), gain * _dot(gradient_y, window)
        step_x, step_y = (yy * pull_x - xy * pull_y) / determinant, (xx * pull_y - xy * pull_x) / determinant
        x, y = x - step_x, y - step_y
        if step_x * step_x + step_y * step_y < 0.03**2:
            break
    correlation = gain * _dot(template, window) / energy
    if not (correlation > _MIN_CORRELATION and 0.2 < gain < 8 and step_x * step_x + step_y * step_y < 0.3**2):
        return failure
    return (x, y, *_covariance(xx, xy, yy, 2 * max(1 - correlation, 0.0) * energy + 0.05 * _AREA))


@kernel
def _covariance(xx: float, xy: float, yy: float, misfit: float) -> tuple[float, float, float]:
    """From the patch's structure tensor. Noise has gradients too, and along an edge they are all there is."""
    mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy) + 1e-9
    strong, weak = mean + gap, mean - gap
    noise, scale = _NOISE_GRADIENT * misfit, _NOISE_CORRELATION * misfit / _AREA
    across, along = (
        scale * strong / max(strong - noise, 0.2 * strong) ** 2,
        scale * weak / max(weak - noise, 0.2 * weak) ** 2,
    )
    middle, tilt = (across + along) / 2, (across - along) / (2 * gap)
    return middle + tilt * (xx - yy) / 2, tilt * xy, middle - tilt * (xx - yy) / 2
