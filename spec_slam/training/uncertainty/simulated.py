"""Training samples from the simulator, with everything drawn at random that a real camera might vary."""

from collections.abc import Iterator, Sequence
from itertools import count

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, from_twist
from spec_slam.simulation.raycast import Layers, render
from spec_slam.simulation.sensors import ColourSensor, DepthSensor, brightness, metered_exposure
from spec_slam.simulation.textures import make_atlas
from spec_slam.training.uncertainty.samples import (
    HEIGHT,
    SAMPLE,
    WIDTH,
    Shot,
    halved,
    mismatch_with,
    photometric_targets,
)
from spec_slam.training.uncertainty.stages import Stage, random_stage

_SCENES_PER_ATLAS, _TEXTURES = 100, 64
_SUPERSAMPLING = 1.5
_HARMLESS = 0.15  # view dependence that marks a sheen, and costs the tracker nothing


def simulated_samples(seed: int, photographs: Sequence[Array]) -> Iterator[Array]:
    """Endless. Each scene gives two samples, each the other's neighbour."""
    rng = np.random.default_rng([seed, 1])
    for index in count():
        if index % _SCENES_PER_ATLAS == 0:
            atlas = make_atlas(rng, _TEXTURES, photographs)
        yield from _sample_pair(random_stage(rng, atlas), rng)


def _sample_pair(stage: Stage, rng: np.random.Generator) -> Iterator[Array]:
    scene, focal_px = stage.scene, rng.uniform(170, 380)
    camera = Camera(WIDTH, HEIGHT, focal_px, focal_px, (WIDTH - 1) / 2, (HEIGHT - 1) / 2)
    rays = camera.resized(int(WIDTH * _SUPERSAMPLING), int(HEIGHT * _SUPERSAMPLING)).pixel_rays()
    poses = [stage.T_world_camera]
    layers = [render(scene, rays, poses[0])]
    # A wide step that turns to keep the same things in view, so that the two samples differ.
    range_m = float(np.median(layers[0].depth_m[::8, ::8]))
    step_m = min(range_m * rng.uniform(0.03, 0.25), 0.6) * rng.standard_normal(3) * [0.7, 0.25, 0.4]
    turn = np.array([step_m[1], -step_m[0], 0]) / range_m + 0.08 * rng.standard_normal(3)
    poses.append(poses[0] @ from_twist(np.concatenate([turn, step_m])))
    layers.append(render(scene, rays, poses[1]))

    gamma = 1.0 if rng.random() < stage.raw_chance else rng.uniform(1.4, 2.6)
    sensor = ColourSensor(rng.uniform(0.25, 0.6), 0.02 * rng.random() ** 2, gamma, 0.05 * rng.random())
    exposure = metered_exposure(layers[0], stage.mean_grey**gamma)
    smear = _motion_blur(rng)
    samples = [_expose(each, exposure * rng.uniform(0.8, 1.25), sensor, smear, rng) for each in layers]
    views = [
        Shot(sample["rgb"], _shrunk(each.depth_m), pose)
        for sample, each, pose in zip(samples, layers, poses, strict=True)
    ]
    # At run time the warp has the sensor's depth, and an error in the pose and the lens.
    error = rng.random() ** 2 * np.repeat([0.004, 0.004 * range_m], 3)
    sensed = [
        Shot(sample["rgb"], sample["depth_m"], pose @ from_twist(rng.normal(0, error)))
        for sample, pose in zip(samples, poses, strict=True)
    ]
    samples[0]["mismatch"], samples[1]["mismatch"] = (mismatch_with(a, b, camera) for a, b in (sensed, sensed[::-1]))
    for sample, view, neighbour in zip(samples, views, views[::-1], strict=True):
        sample["residual"], sample["contrast"] = photometric_targets(view, neighbour, camera)
        yield sample


def _shrunk(image: Array, interpolation: int = cv2.INTER_AREA) -> Array:
    return cv2.resize(np.ascontiguousarray(image), (WIDTH, HEIGHT), interpolation=interpolation)


def _motion_blur(rng: np.random.Generator) -> Array:
    reach = np.clip(rng.standard_normal(2) * 2 * (rng.random() < 0.3), -4, 4).astype(int)
    streak = cv2.line(np.zeros((9, 9), np.float32), (4 - reach).tolist(), (4 + reach).tolist(), (1,))
    return np.asarray(streak / streak.sum())


def _expose(layers: Layers, exposure: float, sensor: ColourSensor, smear: Array, rng: np.random.Generator) -> Array:
    diffuse, light = (
        cv2.filter2D(sensor.spread(exposure * _shrunk(radiance)), -1, smear)
        for radiance in (layers.diffuse, layers.diffuse + layers.specular)
    )
    sample = np.zeros((), SAMPLE)
    rgb = sensor.capture(light, rng)
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))])[1]
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    sample["rgb"] = rgb
    outline = (
        cv2.morphologyEx(np.ascontiguousarray(layers.roughness), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    )
    outline_share = np.minimum(4 * cv2.filter2D(_shrunk(outline.astype(np.float32)), -1, smear), 1)
    sample["specular_share"] = _specular_share(brightness(diffuse), brightness(light), outline_share, sensor)
    sample["depth_m"], sample["depth_fault"] = _sense_depth(layers, exposure, rng)
    return sample


def _specular_share(diffuse: Array, light: Array, outline: Array, sensor: ColourSensor) -> Array:
    """How much of the local contrast is reflection; where there is no contrast, how much brightness it adds.

    Contrast is what a tracker locks on to: a bright, even sheen over a sharp pattern does it no harm.
    The outline of a shiny thing is an edge in the reflected light, but it stays in place.
    """
    specular = np.maximum(light - diffuse, 0)
    visible_energy = _gradient_energy(sensor.encode(light))
    moving = _gradient_energy(specular)
    share = moving * (1 - outline) / (moving + _gradient_energy(diffuse) + 1e-12)
    slides, stays = (np.sqrt(cv2.GaussianBlur(visible_energy * part, (0, 0), 1.5)) for part in (share, 1 - share))
    faint, lift = 0.005, np.maximum(sensor.encode(light) - sensor.encode(diffuse), 0)
    sheen = np.tanh(lift / 0.12)
    return halved(np.maximum((slides + faint * sheen) / (slides + stays + faint), _HARMLESS * sheen))


def _gradient_energy(image: Array) -> Array:
    return np.asarray(sum(cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) ** 2 for dx in (0, 1)))


def _sense_depth(layers: Layers, exposure: float, rng: np.random.Generator) -> tuple[Array, Array]:
    ghost_share, dazzle = rng.uniform(0.45, 1.1), rng.uniform(0.6, 4)
    sensor = DepthSensor(rng.uniform(0, 0.007), int(rng.integers(2, 8)), rng.uniform(4, 12), ghost_share, dazzle)
    depth_m = sensor.capture(layers, exposure, rng)
    fault = np.where(depth_m > 0, np.abs(1 / np.maximum(depth_m, 1e-3) - 1 / layers.depth_m) > 0.03, np.nan)
    depth_m, fault = (_shrunk(image.astype(np.float32), cv2.INTER_NEAREST_EXACT) for image in (depth_m, fault))
    # Real sensors also have holes and a slight misregistration that owe nothing to gloss.
    holes = _shrunk(rng.standard_normal((12, 16), np.float32), cv2.INTER_CUBIC) > rng.uniform(0.8, 4)
    depth_m = np.roll(depth_m, rng.integers(-1, 2, 2) * rng.integers(2), (0, 1))
    return np.where(holes, 0, depth_m), halved(np.where(holes, np.nan, fault))
