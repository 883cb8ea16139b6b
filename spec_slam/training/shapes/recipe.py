"""From a category's meshes to its prior."""

from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.stats import median_abs_deviation
from tqdm import tqdm

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.prior import Prior
from spec_slam.training.shapes.decoder import train
from spec_slam.training.shapes.meshes import aligned, symmetry_of
from spec_slam.training.shapes.procedural import made_up
from spec_slam.training.shapes.samples import distance_samples, varied
from spec_slam.types.mesh import Mesh

_USUAL_SHARE, _MADE_UP = 0.85, 70
_POINTS, _WARP, _TYPICAL = 10_000, 0.2, 19
_LEAST_SIZE_SPREAD, _MOST_SIZE_SPREAD, _LEAST_ASPECT_SPREAD = 0.1, 0.25, 0.06  # of logarithms


def make_prior(
    category: str, meshes: list[Mesh], size_m: float | None, shapes: int, steps: int, seed: int, out: Path
) -> Prior:
    """`shapes` is how many variants are learnt. `size_m` is the usual longest side, if the meshes are not in metres."""
    rng = np.random.default_rng(seed)
    logs = np.log([np.ptp(mesh.vertices_m, axis=0) for mesh in meshes])
    spread = (
        _MOST_SIZE_SPREAD
        if size_m
        else np.clip(median_abs_deviation(logs.mean(1), scale="normal"), _LEAST_SIZE_SPREAD, _MOST_SIZE_SPREAD)
    )
    size_m = size_m or float(np.exp(np.median(logs.max(1))))
    meshes = aligned(meshes + made_up(category, _MADE_UP, rng), rng)
    variants = (varied(meshes[at % len(meshes)], rng, _WARP * (at >= len(meshes))) for at in range(shapes))
    samples = np.array([distance_samples(mesh, _POINTS, rng) for mesh in tqdm(variants, "sampling", shapes)])
    entry, hidden, exit_, codes = train(samples, steps, seed, out / "checkpoint.pt").arrays()
    return Prior(
        entry, hidden, exit_, typical_of(codes, seed), *_sizes(meshes, size_m, spread), symmetry_of(meshes, rng)
    )


def typical_of(codes: Array, seed: int) -> Array:
    """The mean, and a learnt shape from each cluster. A cluster's own mean may well decode to fragments."""
    centres = kmeans(codes, min(_TYPICAL, len(codes)), seed=seed)[0]
    return np.vstack([0 * codes[0], codes[vq(centres, codes)[0]]])


def _sizes(meshes: list[Mesh], size_m: float, spread: float) -> tuple[Array, Array]:
    """Proportions come from the meshes, whatever their units."""
    logs = np.log([np.ptp(mesh.vertices_m, axis=0) for mesh in meshes])
    logs -= logs.mean(1, keepdims=True)
    oddness = np.linalg.norm(logs - np.median(logs, axis=0), axis=1)
    logs = logs[oddness <= np.quantile(oddness, _USUAL_SHARE)]  # or one deck chair lets any chair be two metres long
    mean = logs.mean(0)
    covariance = np.cov(logs.T, bias=True) + spread**2 + _LEAST_ASPECT_SPREAD**2 * np.eye(3)
    return mean - mean.max() + np.log(size_m), covariance
