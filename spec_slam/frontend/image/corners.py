"""The best corner in each cell of a grid.

Corners are scored by the structure tensor's smaller eigenvalue instead of FAST's test. That is what
decides how well a patch aligns, and it needs no threshold, so faint texture beside glare is found too.
"""

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, f32, kernel

_WEAKEST_GRADIENT = 0.45  # grey levels per pixel, in the corner's weaker direction
_SIDE = 5
_SOBEL_GAIN = 8


@allocating_kernel
def cell_peaks(image: Array, weights: Array, cell_px: int, margin_px: int) -> Array:
    """Rows of x, y and score: the root of the weaker gradient, times the weight there. `weights` may be coarser.

    The image streams through a few rows of scratch, which stay in the cache, and every pass over a row vectorises.
    """
    height, width = image.shape
    products, sums = np.zeros((_SIDE, 3, width), f32), np.zeros((3, width), f32)
    strength, weight = np.zeros((3, width), f32), np.zeros(width, f32)
    best, best_y = np.zeros(width, f32), np.zeros(width, np.int32)
    peaks, count = np.zeros(((height // cell_px + 1) * (width // cell_px + 1), 3)), 0
    weight_columns, weight_row = np.arange(width) * weights.shape[1] // width, -1
    for y in range(margin_px - _SIDE - 1, height - margin_px):
        ahead = y + 1 + _SIDE // 2
        _multiply_gradients(image[ahead - 1], image[ahead], image[ahead + 1], products[ahead % _SIDE])
        _weaker_eigenvalues(products, sums, strength[(y + 1) % 3])
        if y < margin_px:
            continue
        if weight_row != y * len(weights) // height:
            weight_row = y * len(weights) // height
            for x in range(width):
                weight[x] = weights[weight_row, np.uint32(weight_columns[x])] ** 4
        _keep_best(strength[(y - 1) % 3], strength[y % 3], strength[(y + 1) % 3], weight, y, best, best_y)
        if (y + 1) % cell_px == 0 or y == height - margin_px - 1:
            count = _harvest(best, best_y, cell_px, margin_px, peaks, count)
    return peaks[:count]


@kernel
def _multiply_gradients(above: Array, row: Array, below: Array, out: Array) -> None:
    xx, xy, yy = out[0], out[1], out[2]
    for x in range(len(row) - 2):
        rising, falling = f32(above[x + 2]) - f32(below[x]), f32(below[x + 2]) - f32(above[x])
        across = falling + rising + f32(2) * (f32(row[x + 2]) - f32(row[x]))
        down = falling - rising + f32(2) * (f32(below[x + 1]) - f32(above[x + 1]))
        xx[x + 1], xy[x + 1], yy[x + 1] = across * across, across * down, down * down


@kernel
def _weaker_eigenvalues(products: Array, sums: Array, out: Array) -> None:
    for part in range(3):
        a, b, c, d, e = products[0, part], products[1, part], products[2, part], products[3, part], products[4, part]
        total = sums[part]
        for x in range(len(out)):
            total[x] = a[x] + b[x] + c[x] + d[x] + e[x]
    for x in range(len(out) - _SIDE + 1):
        xx, xy, yy = _window_sum(sums[0], x), _window_sum(sums[1], x), _window_sum(sums[2], x)
        gap = np.sqrt((xx - yy) * (xx - yy) + f32(4) * xy * xy)
        out[x + _SIDE // 2] = (xx + yy - gap) * f32(0.5 / (_SIDE * _SOBEL_GAIN) ** 2)


@kernel
def _window_sum(row: Array, x: int) -> Array:
    return row[x] + row[x + 1] + row[x + 2] + row[x + 3] + row[x + 4]


@kernel
def _keep_best(above: Array, row: Array, below: Array, weight: Array, y: int, best: Array, best_y: Array) -> None:
    """Each column's best local maximum so far."""
    for x in range(len(row) - 2):
        here, score, so_far, its_y = row[x + 1], row[x + 1] * weight[x + 1], best[x + 1], best_y[x + 1]
        is_peak = (here > row[x]) & (here >= row[x + 2]) & (here > above[x + 1]) & (here >= below[x + 1])
        wins = is_peak & (here > f32(_WEAKEST_GRADIENT**2)) & (score > so_far)
        best[x + 1], best_y[x + 1] = score if wins else so_far, np.int32(y) if wins else its_y


@kernel
def _harvest(best: Array, best_y: Array, cell_px: int, margin_px: int, peaks: Array, count: int) -> int:
    """Adds a row of cells to `peaks`, and clears `best` for the next."""
    for left in range(0, len(best), cell_px):
        winner, score = 0, f32(0)
        for x in range(max(left, margin_px), min(left + cell_px, len(best) - margin_px)):
            if best[x] > score:
                winner, score = x, best[x]
        if score > 0:
            peaks[count, 0], peaks[count, 1], peaks[count, 2] = winner, best_y[winner], np.sqrt(np.sqrt(score))
            count += 1
    best[:] = 0
    return count
