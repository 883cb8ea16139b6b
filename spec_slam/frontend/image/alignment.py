"""Finds each landmark's stored patch in the image, to a fraction of a pixel.

The patch is warped to the present view, and the image's brightness is free to differ by a gain and an
offset, as in D3VO. Every frame is compared with the same stored patch, so a track does not drift.
"""

import math
from typing import NamedTuple

import numpy as np

from spec_slam.frontend.image.pyramid import LEVELS, Pyramid
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, f32, kernel
from spec_slam.types.messages import PATCH_PX

_HALF = 5
_SIDE = 2 * _HALF + 1
_AREA = _SIDE * _SIDE
_ITERATIONS = 8
_MIN_CORRELATION = 0.8
_MAX_SHIFT_PX = 4.0
_SEARCH_STEP_PX, _SEARCH_STEPS = 2.0, 20
_NOISE_GRADIENT = 0.1  # the share of the misfit that shows up in the structure tensor
_NOISE_CORRELATION = 6.0  # blur makes about this many neighbouring pixels share their noise
_FURTHEST_REACH_PX = 1.15 * (PATCH_PX // 2)  # a view more oblique or distant than this shows too little of the patch

# Windows are flat arrays with padded rows, so that each pass over one is a single loop of whole SIMD vectors.
_STRIDE, _WINDOW, _BORDERED = _SIDE + 2, 160, 192
_V, _U = np.array(np.divmod(np.arange(_BORDERED), _STRIDE), f32) - (_HALF + 1)
_INSIDE = ((_U < _HALF) & (_V < _HALF)).astype(f32)
_Model = tuple[Array, Array, Array, float]


class Alignment(NamedTuple):
    found: Array
    pixels: Array
    covariance_px2: Array
    """xx, xy, yy: from the patch's gradients, and how poorly it fitted."""


def align(pyramid: Pyramid, patches: Array, warps: Array, guesses: Array, reach: Array) -> Alignment:
    """`warps` (n, 2, 2) hold, row by row, where one patch pixel to the right and one down go in the image.

    Each patch is looked for along the line from its guess minus its `reach` to its guess plus it.
    """
    patches, warps = patches.reshape(-1, PATCH_PX**2), np.ascontiguousarray(warps)
    results = _align_all(pyramid.levels, pyramid.scales, patches, warps, guesses, reach)
    return Alignment(results[:, 2] > 0, results[:, :2], results[:, 2:])


@allocating_kernel
def _align_all(
    levels: tuple[Array, ...], scales: Array, patches: Array, warps: Array, guesses: Array, reach: Array
) -> Array:
    results, scratch = np.zeros((len(patches), 5)), np.zeros((7, _BORDERED + 4 * _STRIDE), np.float32)
    bordered, across, down, block = scratch[0], scratch[1], scratch[2], scratch[3]
    template, gradient_x, gradient_y = scratch[4], scratch[5], scratch[6]
    cells, corners = np.zeros(_BORDERED, np.uint32), np.zeros(_BORDERED, np.uint32)
    for i in range(len(patches)):
        a, b, c, d = warps[i, 0, 0], warps[i, 1, 0], warps[i, 0, 1], warps[i, 1, 1]
        area = a * d - b * c
        if not 0.4 < area < 2.0 ** (LEVELS + 1):
            continue
        level = min(max(round(math.log2(area)), 0), LEVELS - 1)
        sx, sy = scales[level, 0], scales[level, 1]
        a, b, c, d = d * sx / area, -b * sy / area, -c * sx / area, a * sy / area
        if _HALF * max(abs(a) + abs(b), abs(c) + abs(d)) > _FURTHEST_REACH_PX:
            continue
        _warp_patch(patches[i], a, b, c, d, cells, corners, across, down, bordered)
        energy, xx, xy, yy = _prepare(bordered, template, gradient_x, gradient_y)
        if not xx * yy - xy * xy > 1e-3:
            continue
        x, y = (guesses[i, 0] + 0.5) / sx - 0.5, (guesses[i, 1] + 0.5) / sy - 0.5
        model = template, gradient_x, gradient_y, energy
        x, y = _search_line(levels[level], block, model, x, y, reach[i, 0] / sx, reach[i, 1] / sy)
        x, y, correlation = _descend(levels[level], block, model, xx, xy, yy, x, y)
        if correlation > _MIN_CORRELATION:
            xx, xy, yy = _covariance(xx, xy, yy, 2 * max(1 - correlation, 0.0) * energy + 0.05 * _AREA)
            results[i, 0], results[i, 1] = (x + 0.5) * sx - 0.5, (y + 0.5) * sy - 0.5
            results[i, 2], results[i, 3], results[i, 4] = xx * sx * sx, xy * sx * sy, yy * sy * sy
    return results


@kernel
def _warp_patch(
    patch: Array,
    a: float,
    b: float,
    c: float,
    d: float,
    cells: Array,
    corners: Array,
    across: Array,
    down: Array,
    out: Array,
) -> None:
    """Bilinearly. Only the middle loop cannot be vectorised, so it does nothing but fetch four pixels into a word."""
    a, b, c, d = f32(a), f32(b), f32(c), f32(d)
    centre, edge = f32(PATCH_PX // 2), f32(PATCH_PX - 1.001)
    for at in range(_BORDERED):
        x, y = centre + a * _U[at] + b * _V[at], centre + c * _U[at] + d * _V[at]
        x, y = x if x > 0 else f32(0), y if y > 0 else f32(0)
        x, y = x if x < edge else edge, y if y < edge else edge
        left, top = np.floor(x), np.floor(y)
        cells[at], across[at], down[at] = np.int32(top * f32(PATCH_PX) + left), x - left, y - top
    for at in range(_BORDERED):
        above, below = np.int64(cells[at]), np.int64(cells[at]) + PATCH_PX
        corners[at] = patch[above] | patch[above + 1] << 8 | patch[below] << 16 | patch[below + 1] << 24
    for at in range(_BORDERED):
        word = corners[at]
        p, q, r, s = _byte(word, 0), _byte(word, 8), _byte(word, 16), _byte(word, 24)
        upper, lower = p + across[at] * (q - p), r + across[at] * (s - r)
        out[at] = upper + down[at] * (lower - upper)


@kernel
def _byte(word: int, shift: int) -> float:
    return f32(np.int32((word >> shift) & 255))


@kernel
def _prepare(bordered: Array, template: Array, gradient_x: Array, gradient_y: Array) -> tuple[float, ...]:
    """Fills the three, and gives the template's energy and the structure tensor.

    Taking the offset's and the gain's directions out of the gradients solves for both implicitly.
    """
    mean = mean_x = mean_y = energy = with_x = with_y = xx = xy = yy = f32(0)
    for at in range(_WINDOW):
        template[at] = bordered[at + _STRIDE + 1]
        gradient_x[at] = f32(0.5) * (bordered[at + _STRIDE + 2] - bordered[at + _STRIDE])
        gradient_y[at] = f32(0.5) * (bordered[at + 2 * _STRIDE + 1] - bordered[at + 1])
        share = _INSIDE[at] * f32(1 / _AREA)
        mean, mean_x, mean_y = (
            mean + share * template[at],
            mean_x + share * gradient_x[at],
            mean_y + share * gradient_y[at],
        )
    for at in range(_WINDOW):
        template[at] = value = _INSIDE[at] * (template[at] - mean)
        energy, with_x, with_y = (
            energy + value * value,
            with_x + value * gradient_x[at],
            with_y + value * gradient_y[at],
        )
    with_x, with_y = with_x / energy, with_y / energy
    for at in range(_WINDOW):
        gradient_x[at] = x = _INSIDE[at] * (gradient_x[at] - mean_x) - with_x * template[at]
        gradient_y[at] = y = _INSIDE[at] * (gradient_y[at] - mean_y) - with_y * template[at]
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    return float(energy), float(xx), float(xy), float(yy)


@kernel
def _fetch(image: Array, left: int, top: int, block: Array) -> None:
    """Less its middle pixel, so that sums of squares keep their precision."""
    middle, pixels, start = f32(image[top, left]), image.flat, (top - _HALF) * image.shape[1] + left - _HALF
    for row in range(_SIDE + 1):
        for column in range(_SIDE + 1):
            block[row * _STRIDE + column] = f32(pixels[start + row * image.shape[1] + column]) - middle


@kernel
def _compare(block: Array, model: _Model, x: float, y: float) -> tuple[float, float, float, float]:
    """The window at (x, y) against the template: its gain, their correlation, and the Lucas-Kanade gradient."""
    (template, gradient_x, gradient_y, energy), across, down = model, f32(x - int(x)), f32(y - int(y))
    total = squares = product = along_x = along_y = f32(0)
    for at in range(_WINDOW):
        upper = block[at] + across * (block[at + 1] - block[at])
        lower = block[at + _STRIDE] + across * (block[at + _STRIDE + 1] - block[at + _STRIDE])
        value = _INSIDE[at] * (upper + down * (lower - upper))
        total, squares, product = total + value, squares + value * value, product + value * template[at]
        along_x, along_y = along_x + value * gradient_x[at], along_y + value * gradient_y[at]
    gain = math.sqrt(energy / (max(squares - total * total / _AREA, 0.0) + 1e-3))
    return gain, gain * product / energy, gain * along_x, gain * along_y


@kernel
def _fits(image: Array, x: float, y: float) -> bool:
    return bool(_HALF <= x < image.shape[1] - _HALF - 1 and _HALF <= y < image.shape[0] - _HALF - 1)


@kernel
def _search_line(
    image: Array, block: Array, model: _Model, x: float, y: float, reach_x: float, reach_y: float
) -> tuple[float, float]:
    """The best-correlated place on the line; outside the image if another is nearly as good."""
    length = math.sqrt(reach_x * reach_x + reach_y * reach_y)
    steps = int(min(length / _SEARCH_STEP_PX, _SEARCH_STEPS))
    if steps == 0:
        return x, y
    step_x, step_y = reach_x * _SEARCH_STEP_PX / length, reach_y * _SEARCH_STEP_PX / length
    best_step, best, rival = -2 * steps - 2, 0.0, 0.0
    for step in range(-steps, steps + 1):
        here_x, here_y = x + step * step_x, y + step * step_y
        if _fits(image, here_x, here_y):
            _fetch(image, int(here_x), int(here_y), block)
            correlation = _compare(block, model, here_x, here_y)[1]
            if abs(step - best_step) > 2:
                rival = max(rival, min(best, correlation))
            if correlation > best:
                best_step, best = step, correlation
    return (x + best_step * step_x, y + best_step * step_y) if 1 - best < 0.6 * (1 - rival) else (-1.0, -1.0)


@kernel
def _descend(
    image: Array, block: Array, model: _Model, xx: float, xy: float, yy: float, x: float, y: float
) -> tuple[float, float, float]:
    """Inverse-compositional Lucas-Kanade. Gives x, y and the correlation, which is 0 on failure."""
    start_x, start_y, fetched, determinant = x, y, (-1, -1), xx * yy - xy * xy
    for _ in range(_ITERATIONS):
        if not _fits(image, x, y) or (x - start_x) ** 2 + (y - start_y) ** 2 > _MAX_SHIFT_PX**2:
            return x, y, 0.0
        if fetched != (int(x), int(y)):
            fetched = int(x), int(y)
            _fetch(image, int(x), int(y), block)
        gain, correlation, along_x, along_y = _compare(block, model, x, y)
        step_x, step_y = (yy * along_x - xy * along_y) / determinant, (xx * along_y - xy * along_x) / determinant
        x, y = x - step_x, y - step_y
        if step_x * step_x + step_y * step_y < 0.03**2:
            break
    return x, y, correlation if 0.2 < gain < 8 and step_x * step_x + step_y * step_y < 0.3**2 else 0.0


@kernel
def _covariance(xx: float, xy: float, yy: float, misfit: float) -> tuple[float, float, float]:
    """From the patch's structure tensor, less the part that noise explains. That part dominates along an edge."""
    mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy) + 1e-9
    strong, weak = mean + gap, mean - gap
    noise, scale = _NOISE_GRADIENT * misfit, _NOISE_CORRELATION * misfit / _AREA
    across, along = (
        scale * strong / max(strong - noise, 0.2 * strong) ** 2,
        scale * weak / max(weak - noise, 0.2 * weak) ** 2,
    )
    middle, tilt = (across + along) / 2, (across - along) / (2 * gap)
    return middle + tilt * (xx - yy) / 2, tilt * xy, middle - tilt * (xx - yy) / 2
