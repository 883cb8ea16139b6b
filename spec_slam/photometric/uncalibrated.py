"""Finds single lights that are unknown, from the images alone."""

import cv2
import numpy as np
from scipy.optimize import minimize

from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import VIEW, linear_alignment, reliability, scaled_normals, unit, weighted_fit
from spec_slam.photometric.material import fit_material, terms
from spec_slam.photometric.refiner import refined
from spec_slam.photometric.reflectance import lobe

_SAMPLE, _USUAL_SLOPE = 2500, 0.85
_ROUGHNESS, _BRIGHT, _TWIST_WEIGHT, _ALBEDO_WEIGHT = 0.55, 1.0, 0.1, 0.01
SURE_HIGHLIGHTS = 0.05


def estimate_lights(values: Array, mask: Array, rough: Array) -> tuple[Array, float]:
    """Direction times strength; and how much of what Lambert leaves over the highlights explain.

    Lambert's law gives the normals but for a 3 x 3 mix. The search for that starts from the `rough` normals, and from
    what makes them those of a surface.
    """
    some = np.s_[:: len(values) // _SAMPLE + 1]
    lights = _factorised(values[some])
    scaled = scaled_normals(values, lights)
    judge = _Judge(values[some], scaled[some], lights, _turnings(scaled, mask))
    integrable = judge.integrable()
    starts = linear_alignment(scaled[some], rough[some]).T, _usual_relief(scaled @ integrable.T, rough) @ integrable
    mix = min((judge.improved(start) for start in starts), key=judge.cost)
    # Convex and concave look alike.
    mix[:2] *= np.sign((unit(scaled @ mix.T) * rough)[:, :2].sum()) or 1
    lights = lights @ np.linalg.inv(mix)
    return lights / np.linalg.norm(lights, axis=1).mean(), judge.highlights(mix)


def relit(values: Array, lights: Array, rounds: int) -> Array:
    """Better lights, by turns with normals and material, so that renderings match the photographs."""
    values = values[:: len(values) // _SAMPLE + 1]
    for _ in range(rounds):
        even, directions = values / np.linalg.norm(lights, axis=1), unit(lights)
        normals = refined(even, directions, unit(scaled_normals(even, directions)))
        material = fit_material(values, normals, lights)
        diffuse = values - material.shine[:, None] * terms(normals, lights, material.roughness)[..., 1]
        scaled = material.albedo[:, None] * normals
        weights = reliability(diffuse, scaled @ lights.T) * (normals @ directions.T > 0.2)
        lights = weighted_fit(diffuse.T, scaled, weights.T / (material.albedo + np.median(material.albedo)) ** 2)
    return lights / np.linalg.norm(lights, axis=1).mean()


def _factorised(values: Array) -> Array:
    """Three columns that the true lights are a mix of."""
    values = values / (values.mean(1, keepdims=True) + 1e-9)
    lights = np.linalg.svd(np.minimum(values, 2.5), full_matrices=False)[2][:3].T
    scaled = scaled_normals(values, lights)
    for _ in range(15):
        weights = reliability(values, scaled @ lights.T)
        lights = weighted_fit(values.T, scaled, weights.T)
        scaled = weighted_fit(values, lights, weights)
    return lights @ np.linalg.cholesky(scaled.T @ scaled / len(scaled))


def _turnings(scaled: Array, mask: Array) -> Array:
    """How the normals turn, across and upwards: 2 x samples x 3. Creases and jumps count for little."""
    field, blur_px = np.zeros((*mask.shape, 3)), np.sqrt(mask.sum()) / 100
    field[mask] = unit(scaled)
    field = unit(cv2.GaussianBlur(field, (0, 0), blur_px))
    inner = cv2.erode(mask.view(np.uint8), np.ones((int(4 * blur_px) + 3,) * 2, np.uint8)) > 0
    down, across = (
        np.cross(field, slope)[inner if inner.sum() > 50 else mask] for slope in np.gradient(field, axis=(0, 1))
    )
    turnings = np.array([across, -down])[:, :: len(down) // (4 * _SAMPLE) + 1]
    lengths = np.linalg.norm(turnings, axis=(0, 2))
    return turnings / (1 + (lengths / (2 * np.median(lengths) + 1e-12)) ** 2)[:, None]


class _Judge:
    """How likely a mix is: its normals are a surface's, and highlights lie half-way between light and view."""

    def __init__(self, values: Array, scaled: Array, lights: Array, turnings: Array) -> None:
        self._scaled, self._lights, self._turnings = scaled, lights, turnings
        diffuse, level = scaled @ lights.T, values.mean(1, keepdims=True) + 1e-9
        excess = np.maximum(values - 1.03 * diffuse, 0) / (np.abs(diffuse) + level / 2)
        self._excess = np.tanh(excess / _BRIGHT) * (diffuse > 0.5 * level)

    def integrable(self) -> Array:
        """After Yuille and Snow 1997. It leaves a bas-relief free."""
        first, second = np.split(
            np.linalg.svd(np.hstack([self._turnings[1], -self._turnings[0]]), full_matrices=False)[2][-1], 2
        )
        third = np.cross(first, second)
        return np.vstack([np.cross([first, second], third) / (third @ third + 1e-30), third])

    def highlights(self, mix: Array) -> float:
        halfway = unit(self._scaled @ mix.T) @ unit(unit(self._lights @ np.linalg.pinv(mix)) + VIEW).T
        shine = lobe(np.maximum(halfway, 0), np.ones((1, 1)), np.ones((1, 1)), _ROUGHNESS)
        return float((shine * self._excess).sum() ** 2 / ((shine**2).sum() * (self._excess**2).sum() + 1e-9))

    def cost(self, mix: Array) -> float:
        bends = self._turnings @ np.cross(mix[2], mix[:2]).T
        twist = np.abs(bends[1, :, 0] - bends[0, :, 1]).sum() / (np.linalg.norm(bends, axis=(0, 2)).sum() + 1e-30)
        logs = np.log(np.linalg.norm(self._scaled @ mix.T, axis=1) + 1e-9)
        unevenness = np.log(np.abs(logs - np.median(logs)).mean() + 0.01)
        return float(_TWIST_WEIGHT * np.log(twist + 0.01) + _ALBEDO_WEIGHT * unevenness - self.highlights(mix))

    def improved(self, mix: Array) -> Array:
        def changed(change: Array) -> Array:
            return (np.eye(3) + np.append(change, 0).reshape(3, 3)) @ mix

        options = {"maxiter": 40, "eps": 1e-4}
        return changed(
            minimize(lambda change: self.cost(changed(change)), np.zeros(8), method="BFGS", options=options).x
        )


def _usual_relief(scaled: Array, rough: Array) -> Array:
    """The bas-relief that faces the camera, bulges as the rough normals do, and is about as deep as a ball."""
    slopes = scaled[:, :2] / (scaled[:, 2:] + 1e-30)
    x, y = middle = np.median(slopes, axis=0)
    gain = _USUAL_SLOPE / np.median(np.linalg.norm(slopes - middle, axis=1))
    gain *= np.sign((unit(slopes - middle) * rough[:, :2]).sum()) or 1
    return np.array([[gain, 0, -gain * x], [0, gain, -gain * y], [0, 0, 1]]) / np.median(scaled[:, 2])
