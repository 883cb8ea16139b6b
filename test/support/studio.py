"""A lumpy object under lamps, rendered with its true normals and depth."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from spec_slam import Camera
from spec_slam.photometric.lambert import unit
from spec_slam.photometric.material import Material
from spec_slam.photometric.relief import normals_of_heights
from spec_slam.photometric.transport import shadowed
from spec_slam.types.stills import Stills

RANGE_M = 1.0


@dataclass
class Lump:
    heights_px: np.ndarray
    mask: np.ndarray
    normals: np.ndarray
    albedo: np.ndarray

    @property
    def camera(self):
        """A long lens, so that the view is nearly the same at every pixel."""
        side = len(self.mask)
        return Camera(side, side, 5.0 * side, 5.0 * side, (side - 1) / 2, (side - 1) / 2)

    @property
    def depth_m(self):
        return RANGE_M * np.exp(-self.heights_px / self.camera.fx) * self.mask

    def shot(self, light, shine, rng, casts_shadows=True):
        material, image = (
            Material(self.albedo[self.mask], np.full(self.mask.sum(), shine), 0.28),
            np.zeros(self.mask.shape),
        )
        image[self.mask] = material.render(self.normals[self.mask], light[None])[:, 0]
        image *= ~shadowed(self.heights_px, self.mask, unit(light)) if casts_shadows else 1
        return np.maximum(image + 0.002 * rng.normal(size=image.shape) * self.mask, 0)

    def stills(self, images, **known):
        return Stills(np.array(images, np.float32), np.ones((*self.mask.shape, 3)), self.mask, **known)

    def under_lamps(self, count, shine, seed=0):
        rng = np.random.default_rng(seed)
        lights = unit(np.column_stack([rng.uniform(-0.8, 0.8, (count, 2)), np.ones(count)]))
        return [self.shot(light, shine, rng) for light in lights], lights

    def under_any_light(self, count, seed=0):
        """Three lamps from anywhere in front and some ambient light, with attached shadows, as in Basri's own test."""
        rng = np.random.default_rng(seed)
        lamps = unit(rng.normal(size=(count, 3, 3)) + np.array([0, 0, 0.8])) * rng.uniform(0.1, 0.5, (count, 3, 1))
        return [
            sum(self.shot(lamp, 0, rng, False) for lamp in each) + rng.uniform(0, 0.3) * self.albedo * self.mask
            for each in lamps
        ]

    def sensed_depth_m(self, rng, glare=None):
        """Blurred, with a D435's noise at a metre; where there is glare, missing or far too deep."""
        inside = cv2.GaussianBlur(self.mask.astype(float), (0, 0), 2)
        noise = cv2.resize(
            rng.normal(size=np.array(self.mask.shape) // 5), self.mask.shape, interpolation=cv2.INTER_CUBIC
        )
        depth_m = (cv2.GaussianBlur(self.depth_m, (0, 0), 2) / (inside + 1e-9) + 0.003 * noise) * self.mask
        return depth_m if glare is None else np.where(glare, np.where(noise > 1, 1.5 * depth_m, 0), depth_m)

    def errors_deg(self, normals):
        return np.degrees(np.arccos(np.clip((normals * self.normals[self.mask]).sum(1), -1, 1)))


@cache
def lump(seed, side=128, patterned=True):
    """An ellipsoid that smaller ones stick out of, with dents and ripples."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side)) / side * 2 - 1
    balls = [(0, 0, 0, *rng.uniform(0.5, 0.68, 3))]
    for turn in rng.uniform(0, 7, 5):
        balls.append((0.52 * np.cos(turn), 0.52 * np.sin(turn), rng.uniform(0, 0.15), *rng.uniform(0.18, 0.36, 3)))
    squares = np.array([1 - ((x - x0) / a) ** 2 - ((y - y0) / b) ** 2 for x0, y0, _, a, b, _ in balls])
    tops = np.array(
        [
            np.exp(25 * (z0 + c * np.sqrt(np.maximum(each, 0))))
            for (_, _, z0, _, _, c), each in zip(balls, squares, strict=True)
        ]
    )
    mask = (squares > 0.03).any(0)

    def mottle(cells):
        return cv2.resize(rng.normal(size=(cells, cells)), (side, side), interpolation=cv2.INTER_CUBIC)

    heights = np.log(1 + ((tops - np.exp(25 * np.array(balls)[:, 2, None, None])) * (squares > 0)).sum(0)) / 25
    heights_px = side / 2 * (heights + 0.03 * mottle(7) + 0.006 * mottle(20))
    albedo = np.clip(0.5 + 0.15 * mottle(30) * patterned, 0.1, 0.9)
    return Lump(heights_px, mask, normals_of_heights(heights_px), albedo)
