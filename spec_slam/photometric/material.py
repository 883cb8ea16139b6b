"""Given normals and lights: each pixel's albedo and shine, and the object's roughness."""

from typing import NamedTuple

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import VIEW, reliability, unit, weighted_fit
from spec_slam.photometric.reflectance import lobe
from spec_slam.types.materials import GLOSSY, MATTE, MIRROR, UNKNOWN

_ROUGHNESSES, _SAMPLE = (0.1, 0.2, 0.3, 0.42, 0.55), 2000
_GLOSSY_SHARE, _MIRROR_SHARE, _SEEN_SHARE = 0.15, 0.95, 0.1


class Material(NamedTuple):
    albedo: Array
    shine: Array
    roughness: float

    def render(self, normals: Array, lights: Array) -> Array:
        return (terms(normals, lights, self.roughness) @ np.stack([self.albedo, self.shine], 1)[..., None])[..., 0]


def terms(normals: Array, lights: Array, roughness: float) -> Array:
    """Pixels x lights x the diffuse and the specular part. A light's length is its strength."""
    strengths, directions = np.linalg.norm(lights, axis=1), unit(lights)
    incidence, halfway = np.maximum(normals @ directions.T, 0), normals @ unit(directions + VIEW).T
    shine = lobe(halfway.astype(float), incidence.astype(float), normals[:, 2:].astype(float), roughness)
    return (np.dstack([incidence, shine]) * strengths[:, None]).astype(np.float32)


def fit_material(values: Array, normals: Array, lights: Array, roughness: float | None = None) -> Material:
    if roughness is None:
        some = np.s_[:: len(values) // _SAMPLE + 1]
        fits = [fit_material(values[some], normals[some], lights, each) for each in _ROUGHNESSES]
        roughness = min(fits, key=lambda fit: np.abs(fit.render(normals[some], lights) - values[some]).mean()).roughness
    parts = terms(normals, lights, roughness)
    weights = ((parts[..., 0] > 0) & (values > 0.15 * values.mean(1, keepdims=True))).astype(np.float32)
    for _ in range(2):
        mix = np.maximum(weighted_fit(values, parts, weights), 0)
        # Where the lobe is never seen, it must not take the albedo's place.
        mix[:, 1] *= parts[..., 1].max(1) > _SEEN_SHARE * _peak(roughness) * np.linalg.norm(lights, axis=1).mean()
        mix[:, 0] = weighted_fit(values - mix[:, 1:] * parts[..., 1], parts[..., :1], weights)[:, 0].clip(0)
        weights = np.sqrt(reliability(values, (parts @ mix[..., None])[..., 0]))
    return Material(mix[:, 0], mix[:, 1], roughness)


def finishes(material: Material, normals: Array, lights: Array) -> Array:
    """Only a pixel that some light could glint in has a known finish."""
    peak, seen = _peak(material.roughness), terms(normals, unit(lights), material.roughness)[..., 1].max(1)
    share = material.shine * peak / (material.shine * peak + material.albedo + 1e-9)
    known = np.select([share > _MIRROR_SHARE, share > _GLOSSY_SHARE], [MIRROR, GLOSSY], MATTE)
    return np.where(seen > 3 * _SEEN_SHARE * peak, known, UNKNOWN).astype(np.uint8)


def _peak(roughness: float) -> float:
    return lobe(1.0, 1.0, 1.0, roughness)
