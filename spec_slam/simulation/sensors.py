"""A colour camera and a depth camera, with the faults that matter to tracking."""

from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.simulation.raycast import Layers


@dataclass(frozen=True)
class ColourSensor:
    blur_px: float = 0.6
    noise: float = 0.008
    """Deviation of the light at full scale; it falls with the square root of the light."""
    gamma: float = 2.2
    bloom: float = 0.02

    def spread(self, light: Array) -> Array:
        """What the lens does to light that is already scaled by the exposure."""
        halo = cv2.stackBlur(np.clip(light - 1, 0, 12), (11, 11))
        return np.asarray(cv2.GaussianBlur(np.minimum(light, 5), (0, 0), self.blur_px) + self.bloom * halo)

    def encode(self, light: Array) -> Array:
        """From 0 to 1, without noise."""
        return np.asarray(np.clip(light, 0, 1) ** np.float32(1 / self.gamma))

    def capture(self, light: Array, rng: np.random.Generator) -> Array:
        grain = rng.standard_normal(light.shape, np.float32) * self.noise * np.sqrt(np.abs(light) + 0.01)
        return np.asarray(255 * self.encode(light + grain) + 0.5).astype(np.uint8)


@dataclass(frozen=True)
class DepthSensor:
    inverse_sigma_per_m: float = 0.003
    grain_px: int = 5
    range_m: float = 8.0
    ghost_share: float = 0.7
    """The share of reflected light at which the sensor starts to see the reflection instead of the surface."""
    dazzle: float = 1.5
    """The reflected light, in full scales, that blinds it."""

    def capture(self, layers: Layers, exposure: float, rng: np.random.Generator) -> Array:
        """Metres, with 0 for no reading."""
        height, width = layers.depth_m.shape
        grain = rng.standard_normal((height // self.grain_px, width // self.grain_px, 2), np.float32)
        noise, whim = cv2.split(cv2.resize(grain, (width, height), interpolation=cv2.INTER_CUBIC))
        specular, diffuse = brightness(layers.specular), brightness(layers.diffuse)
        fooled = (specular / (specular + diffuse + 1e-6) > self.ghost_share + 0.03 * whim) & (layers.roughness < 0.2)
        inverse = 1 / np.where(fooled, layers.mirrored_depth_m, layers.depth_m)
        step = cv2.morphologyEx(inverse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        blind = (fooled & (layers.bend > 0.2)) | (specular * exposure > self.dazzle)
        unsure = (step > (0.12 + 0.04 * whim) * inverse) | (layers.facing < 0.1 + 0.03 * whim)
        inverse = inverse + self.inverse_sigma_per_m * noise
        valid = ~blind & ~unsure & (inverse > 1 / self.range_m)
        return np.where(valid, 1 / np.maximum(inverse, 1e-3), 0).astype(np.float32)


def brightness(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def metered_exposure(layers: Layers, middle_grey: float = 0.2) -> float:
    light = brightness(layers.diffuse[::4, ::4] + layers.specular[::4, ::4])
    return middle_grey / float(np.minimum(light, np.quantile(light, 0.95)).mean() + 1e-4)
