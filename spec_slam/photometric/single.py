"""Shape from the shading and shadows of one image, under a known light, for a surface of one material."""

import cv2
import numpy as np
from scipy.optimize import minimize, nnls

from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import unit
from spec_slam.photometric.material import Material, terms
from spec_slam.photometric.relief import filled, heights_px, inflated_px, normals_of_heights
from spec_slam.photometric.transport import shadowed

_AREA_PX = 12_000
_ROUGHNESSES = (0.15, 0.25, 0.35, 0.5)
# Each stage: how smooth the normals must be, and how near the start they must stay.
_STAGES = ((3.0, 0.05), (1.0, 0.02), (0.3, 0.005), (0.15, 0.002))
_ITERATIONS, _BLURS_PX, _RIM_WEIGHT, _TOLERANCE = 80, (1, 3, 9), 0.3, 0.1


def shape_from_shading(image: Array, mask: Array, light: Array, rough: Array | None = None) -> tuple[Array, Material]:
    """H x W x 3 normals. The heights are the unknowns, so the normals are always those of a surface."""
    scale = min(1, np.sqrt(_AREA_PX / mask.sum()))
    size = round(scale * mask.shape[1]), round(scale * mask.shape[0])
    small = cv2.resize(filled(image, mask), size, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.5
    heights = inflated_px(inside) if rough is None else heights_px(cv2.resize(rough, size), inside)
    start, small = normals_of_heights(heights), small / (np.quantile(small[inside], 0.8) + 1e-9)
    rim = inside & (cv2.erode(inside.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)
    for smoothness, tether in _STAGES:
        normals = normals_of_heights(heights)
        # A cast shadow says nothing about the normals under it.
        lit = inside & ~(shadowed(heights, inside, light) & (small < 0.15))
        material = _one_material(small[lit], normals[lit], light)
        problem = _Problem(small, inside, lit, light, material, smoothness, start, tether * inside + _RIM_WEIGHT * rim)
        heights = problem.solve(heights)
    normals = unit(cv2.resize(filled(normals_of_heights(heights), inside), mask.shape[::-1]))
    return normals, _one_material(image[mask], normals[mask], light)


def _one_material(values: Array, normals: Array, light: Array) -> Material:
    """By sorted values, which the present normals need not yet have in the right places."""
    fits = []
    for roughness in _ROUGHNESSES:
        parts = terms(normals, light[None], roughness)[:, 0]
        order = np.argsort(parts.sum(1))[len(parts) // 2 :]
        weights = 1 / (np.sort(values)[len(parts) // 2 :] + np.median(values) + 1e-9)
        mix, misfit = nnls(parts[order] * weights[:, None], np.sort(values)[len(parts) // 2 :] * weights)
        fits.append((misfit, roughness, mix))
    _, roughness, mix = min(fits, key=lambda fit: fit[0])
    return Material(mix[:1], mix[1:], roughness)


class _Problem:
    def __init__(
        self,
        image: Array,
        inside: Array,
        lit: Array,
        light: Array,
        material: Material,
        smoothness: float,
        start: Array,
        tether: Array,
    ) -> None:
        self._image = image[inside]
        self._inside = inside
        self._lit = lit[inside]
        self._light = light
        self._material = material
        self._start, self._tether = start[inside], tether[inside][:, None]
        self._edges = [
            smoothness * (inside[1:] & inside[:-1])[..., None],
            smoothness * (inside[:, 1:] & inside[:, :-1])[..., None],
        ]

    def solve(self, heights: Array) -> Array:
        """Steps are blurred at several sizes, or broad changes would take thousands of them."""

        def cost(flat: Array) -> tuple[float, Array]:
            value, gradient = self._cost(heights + _spread(flat.reshape(heights.shape)))
            return value, _spread(gradient).ravel()

        best = minimize(cost, np.zeros(heights.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}).x
        return heights + _spread(best.reshape(heights.shape))

    def _shade(self, normals: Array) -> Array:
        return np.log1p(self._material.render(normals, self._light[None])[:, 0])

    def _cost(self, heights: Array) -> tuple[float, Array]:
        field, gradient = normals_of_heights(heights), np.zeros((*heights.shape, 3))
        normals = field[self._inside]
        shade = self._shade(normals)
        errors = (shade - np.log1p(self._image)) * self._lit / _TOLERANCE
        jacobian = np.column_stack([self._shade(normals + 1e-3 * axis) - shade for axis in np.eye(3)]) / 1e-3
        value = _TOLERANCE * np.sqrt(1 + errors**2).sum() + (self._tether * (normals - self._start) ** 2).sum()
        by_tether = 2 * self._tether * (normals - self._start)
        gradient[self._inside] = jacobian * (errors / np.sqrt(1 + errors**2))[:, None] + by_tether
        for axis, edges in enumerate(self._edges):
            bends = np.diff(field, axis=axis)
            lengths = np.sqrt(1 + (bends**2).sum(2, keepdims=True) / _TOLERANCE**2)
            value += float((edges * lengths).sum()) * _TOLERANCE**2 * 2
            gradient -= np.diff(2 * edges * bends / lengths, axis=axis, prepend=0, append=0)
        by_slope = (gradient - field * (gradient * field).sum(2, keepdims=True)) * field[..., 2:]
        return float(value), np.gradient(by_slope[..., 0], axis=1) - np.gradient(by_slope[..., 1], axis=0)


def _spread(values: Array) -> Array:
    return 0.3 * values + sum(
        blur * cv2.GaussianBlur(values, (0, 0), blur, borderType=cv2.BORDER_CONSTANT) * blur**0.5 for blur in _BLURS_PX
    )
