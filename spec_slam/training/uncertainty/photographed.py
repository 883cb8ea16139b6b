"""Training samples from real photographs, labelled by the teacher. Some get a wet or polished floor painted in."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.io.images import read_image
from spec_slam.simulation.rooms import log_uniform
from spec_slam.simulation.sensors import brightness
from spec_slam.simulation.textures import GAMMA, clouds
from spec_slam.training.uncertainty.samples import HEIGHT, WIDTH, blank_sample, halved

# View dependence on each of the teacher's kinds: outside a highlight, and in one.
_PLAIN, _LIT = np.array([[0.0, 0.0, 0.03, 0.4], [0.02, 0.03, 0.8, 0.9]], np.float32)
_GROUND, _LEAST_GROUND_SHARE = 1, 0.1
_DRY_CROPS, _WET_CROPS = 3, 6


def photographed_samples(files: Sequence[Path], kinds_in: Callable[[Array], Array], seed: int) -> Iterator[Array]:
    rng = np.random.default_rng([seed, 2])
    for file in files:
        rgb = read_image(file, cv2.IMREAD_COLOR_RGB)
        kinds = kinds_in(rgb)
        has_ground = (kinds[..., _GROUND] > 0.5).mean() > _LEAST_GROUND_SHARE
        # Streets and halls are what a robot sees, and few photographs show them.
        for number in range(_DRY_CROPS + has_ground * (_DRY_CROPS + _WET_CROPS)):
            sample, (crop, crop_kinds) = blank_sample(), _cropped(rgb, kinds, rng)
            lit = _highlights(crop)
            share = (1 - lit) * (crop_kinds @ _PLAIN) + lit * (crop_kinds @ _LIT)
            if number >= 2 * _DRY_CROPS:
                crop, reflected = with_reflecting_ground(crop, crop_kinds[..., _GROUND], rng)
                share = np.maximum(share, reflected)
            sample["rgb"], sample["specular_share"], sample["contrast"] = crop, halved(share), 0.5
            sample["depth_m"] = _some_depth_m(rng) * (rng.random() < 0.4)
            yield sample


def with_reflecting_ground(rgb: Array, ground: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each column's ground mirrors what stands above its far edge. Also gives the view dependence that this adds."""
    is_ground, rows = ground > 0.5, np.arange(HEIGHT, dtype=np.float32)[:, None]
    is_edge = ~is_ground & (np.cumsum(is_ground, axis=0) < HEIGHT // 20)
    edge = cv2.blur(np.where(is_edge, rows, 0).max(0)[None], (9, 1))
    light = (rgb / np.float32(255)) ** GAMMA
    # Lamps and the sky are far brighter than the picture could record.
    source = light * (1 + log_uniform(rng, 1, 8) * np.clip(5 * brightness(light) - 3.5, 0, 1))[..., None]
    ripples = log_uniform(rng, 0.2, 2.5) * _noise(rng, 0.9)
    x, y = np.array([np.arange(WIDTH) + ripples, np.clip(2 * edge - rows + 2 * ripples, 0, edge)], np.float32)
    blur_px = log_uniform(rng, 0.4, 5)
    mirrored = cv2.GaussianBlur(
        cv2.remap(source, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT),
        (0, 0),
        blur_px,
        None,
        blur_px * rng.uniform(1, 5),
    )
    nearness = np.clip((rows - np.quantile(edge, 0.1)) / (0.6 * HEIGHT), 0, 1)
    wet = np.clip(4 * ground - 1.5, 0, 1) * np.clip(_noise(rng, 0.6) * rng.uniform(0.5, 6) + rng.uniform(0, 5), 0, 1)
    fresnel = wet * log_uniform(rng, 0.25, 0.8) * (0.2 + 0.8 * (1 - nearness) ** 2)
    fresnel *= np.exp(rng.uniform(0, 0.25) * cv2.blur(rng.standard_normal(wet.shape, np.float32), (3, 1)))
    diffuse = light * ((1 - np.minimum(fresnel, 1)) * (1 - wet * rng.uniform(0, 0.8)))[..., None]
    total = diffuse + fresnel[..., None] * mirrored
    share = 1 - (brightness(diffuse.astype("f4")) + 1e-3) / (brightness(total.astype("f4")) + 1e-3)
    return (255 * np.minimum(total, 1) ** (1 / GAMMA) + 0.5).astype(np.uint8), 0.15 * wet + 0.7 * share


def _noise(rng: np.random.Generator, persistence: float) -> Array:
    """Squashed, as a pattern on the ground is."""
    return cv2.resize(clouds(rng, persistence)[:, : rng.integers(100, 300)], (WIDTH, HEIGHT))


def _cropped(rgb: Array, kinds: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    size = np.array(rgb.shape[1::-1])
    shape = np.array([WIDTH, HEIGHT]) * np.exp(rng.uniform(-0.15, 0.15, 2))
    span = np.maximum(shape * (size / shape).min() * (1 - 0.5 * rng.random() ** 1.5), 1).astype(int)
    left, top = rng.integers(size - span + 1)
    rgb, kinds = (
        cv2.resize(each[top : top + span[1], left : left + span[0]], (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        for each in (rgb, cv2.resize(kinds, size.tolist()))
    )
    return rgb, kinds**2 / (kinds**2).sum(2, keepdims=True)


def _highlights(rgb: Array) -> Array:
    """From 0 to 1. A highlight has the lamp's colour, so it lifts the darkest channel above its surroundings."""
    white = rgb.min(2)
    return np.tanh(np.maximum(cv2.morphologyEx(white, cv2.MORPH_TOPHAT, np.ones((21, 21), np.uint8)) / 60 - 0.15, 0))


def _some_depth_m(rng: np.random.Generator) -> Array:
    """It says nothing. Without it, the network would learn that whatever has depth is simulated."""
    inverse = rng.uniform(0.15, 0.8) * np.exp(
        np.linspace(-1, 1, HEIGHT)[:, None] * rng.random() + 0.1 * _noise(rng, 0.4)
    )
    return (_noise(rng, 0.5) < rng.uniform(0.5, 3)) / inverse
