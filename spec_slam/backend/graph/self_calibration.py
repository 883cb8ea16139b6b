"""Refines a single camera's focal length and distortion, together with the map that it made."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spec_slam.backend.graph.bundle_adjustment import SharedStep, adjust
from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import Map
from spec_slam.geometry.camera import Camera, at_unit_depth
from spec_slam.geometry.poses import Array

# Of the focal length's logarithm, k1 and k2.
_SIGMAS, _LONGEST_STEPS = np.array([[0.5, 0.3, 0.1], [0.12, 0.1, 0.2]])
_CORRELATION = 3.0  # as for edges, the observations' errors are not independent
_PROBE, _STEPS = 1e-3, 12
_CLEAR_CHI2, _SETTLED_CHI2 = 30.0, 1.0
_CLEAR_GAIN = 0.03  # of the cost. A rolling shutter and blur leave even a true lens something to gain
_LEAST_KEYFRAMES, _MOST_KEYFRAMES = 5, 300


class Lens(NamedTuple):
    camera: Camera
    focal_sigma: float
    """As a share of the focal length. Motion without turning leaves it large."""


def refine_lens(world: Map, camera: Camera) -> Lens:
    """A calibration that was given stays as it is, unless another clearly fits better. So does the map."""
    submaps, sizes = np.unique(world.keyframes["submap"], return_counts=True)
    if sizes.max(initial=0) < _LEAST_KEYFRAMES:
        return Lens(camera, float(_SIGMAS[0]))
    keyframes = np.flatnonzero(world.keyframes["submap"] == submaps[sizes.argmax()])[:_MOST_KEYFRAMES]
    free, landmarks = keyframes[~world.is_held(keyframes)], world.landmarks_seen_by(keyframes)
    rays, change = _Rays(world, camera), np.zeros(3)
    for number in range(_STEPS):
        structure = Structure(world, landmarks, reweights=False)
        probed = [rays.residuals_with(change + _PROBE * each, structure) for each in np.eye(3)]
        shared = SharedStep.of(
            world, structure, free, (np.array(probed) - rays.residuals_with(change, structure)) / _PROBE
        )
        information = shared.information / _CORRELATION**2 + np.diag(_SIGMAS**-2)
        step = -np.linalg.solve(information, shared.gradient / _CORRELATION**2 + change * _SIGMAS**-2)
        cost = (structure.system.weights * structure.system.residuals**2).sum() / _CORRELATION**2
        if step @ information @ step < (
            _SETTLED_CHI2 if number or camera.is_guess else max(_CLEAR_CHI2, _CLEAR_GAIN * cost)
        ):
            break
        step /= max(1, np.abs(step / _LONGEST_STEPS).max())
        change += step
        rays.set(change)
        shared.follow(world, structure, free, step)
        adjust(world, keyframes, False, (4.0,))
    if change.any() and len(rest := np.setdiff1d(np.arange(len(world.keyframes)), keyframes)):
        for block in np.array_split(rest, len(rest) // _MOST_KEYFRAMES + 1):
            adjust(world, block, False, (30.0, 4.0))
    return Lens(changed(camera, change) if change.any() else camera, float(np.linalg.inv(information)[0, 0] ** 0.5))


def changed(camera: Camera, change: Array) -> Camera:
    distortion, zoom = np.array(camera.distortion or (0.0,) * 4), float(np.exp(change[0]))
    distortion[:2] += change[1:]
    return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom, distortion=tuple(distortion.tolist()))


class _Rays:
    """The map's observations, as another lens would have made them from the same pixels."""

    def __init__(self, world: Map, camera: Camera) -> None:
        self._map, self._camera, self._first = world, camera, world.observations["measured"].copy()
        self._pixels = camera.project(at_unit_depth(self._first["ray"]))
        self._spread = _pixel_size(camera, self._first["ray"].astype(float))

    def set(self, change: Array) -> None:
        """The covariances follow, or a longer focal length would seem to fit better only by shrinking the errors."""
        camera, measured = changed(self._camera, change), self._map.observations["measured"]
        rays = camera.rays(self._pixels)
        known = np.isfinite(rays).all(1)
        covariances = self._first["ray_covariance"] * (_pixel_size(camera, rays) / self._spread)[:, None]
        measured["ray"][known], measured["ray_covariance"][known] = rays[known], covariances[known]

    def residuals_with(self, change: Array, structure: Structure) -> Array:
        self.set(change)
        return Structure(self._map, structure.landmarks, reweights=False).system.residuals


def _pixel_size(camera: Camera, rays: Array) -> Array:
    """Squared, on the plane z = 1."""
    return camera.ray_covariances(rays, np.tile([1.0, 0, 1], (len(rays), 1)))[:, ::2].sum(1)
