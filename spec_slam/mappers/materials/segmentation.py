"""Reflection segmentation: is each patch of a mesh matte, glossy or mirror-like?

Under photometric.reflectance, a matte patch is as bright from every side. A shiny one adds its surroundings, which are
unknown, weighted by Fresnel. So each finish predicts how brightness rises at grazing angles and how much it scatters,
and the likeliest is taken.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import softmax

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.materials.brightness import exposures, sample_brightness
from spec_slam.types.materials import MATTE, PATCH, UNKNOWN, ShinyPatches
from spec_slam.types.mesh import Mesh, cell_groups, group_means
from spec_slam.types.snapshot_cache import SnapshotCache

_PATCH_VOXELS, _NEIGHBOURS = 4, 12
_LEAST_NOISE, _NOISE_GAIN = 0.008, 1.5
_TELLING_RAD, _NETWORK_EVEN = 0.2, 0.09
# For matte, glossy and mirror-like: the scatter of log brightness, and the spread of Fresnel's effect on it.
_SCATTER, _RISE = np.array([0.0, 0.04, 0.6]), np.array([0.0, 2.0, 0.5])
_IN_NOISES = np.array([1, 2.5, 8])
_PRIOR_ODDS = np.log([1, 0.7, 0.1])
_SURE, _VOTE, _SPREADINGS, _MOST_ODDS = 0.8, 0.3, 9, 6


@dataclass(frozen=True)
class Segmentation:
    patches: Array
    """Of PATCH, in the map frame."""
    of_vertex: Array
    seen_by: Array
    """For each patch, the id of a snapshot."""

    def applied_to(self, mesh: Mesh) -> Mesh:
        own = self.patches[self.of_vertex]
        return replace(mesh, finishes=own["finish"], confidences=own["confidence"])

    def shiny(self) -> Array:
        return (self.patches["finish"] > MATTE) & (self.patches["confidence"] > _SURE)

    def for_the_map(self, cache: SnapshotCache) -> ShinyPatches:
        patches, ids = self.patches[self.shiny()], self.seen_by[self.shiny()]
        for key in np.unique(ids).tolist():
            patches["position_m"][ids == key] = transform(invert(cache.poses[key]), patches["position_m"][ids == key])
        return ShinyPatches(ids, patches)


def segment(mesh: Mesh, cache: SnapshotCache, voxel_m: float) -> Segmentation:
    side_m, keys = _PATCH_VOXELS * voxel_m, [key for key in cache.poses if key in cache.snapshots]
    of_vertex, centres_m, normals = _patches(mesh, side_m)
    patches, seen_by = np.zeros(len(centres_m), PATCH), np.zeros(len(centres_m), np.int64)
    patches["position_m"], patches["radius_m"] = centres_m, 0.75 * side_m
    if not len(patches):
        return Segmentation(patches, of_vertex, seen_by)
    samples = [sample_brightness(centres_m, normals, side_m, cache.snapshots[key], cache.poses[key]) for key in keys]
    if any(len(sample) for sample in samples):
        seen = np.concatenate(samples)
        views = np.repeat(np.arange(len(keys)), [len(sample) for sample in samples])
        seen["log"] -= exposures(seen, views)[views]
        seen_by[seen["patch"]] = np.array(keys)[views]
        is_seen = np.bincount(seen["patch"], minlength=len(patches)) > 0
        chances, known = _pooled(_odds(seen, len(patches)), is_seen, centres_m, normals, side_m)
        patches["finish"] = np.where(known, MATTE + chances.argmax(1), UNKNOWN)
        patches["confidence"] = chances.max(1) * is_seen
    return Segmentation(patches, of_vertex, seen_by)


def _odds(seen: Array, count: int) -> Array:
    """Patches x finishes: the logarithm of each one's odds against matte."""
    rows, counts = seen["patch"], np.bincount(seen["patch"], minlength=count)

    def mean(values: Array) -> Array:
        return np.bincount(rows, values, count) / np.maximum(counts, 1)

    # Real cameras have vignetting and tone curves, so the steadiest patches say how steady matte is.
    scatters = np.sqrt(mean((seen["log"] - mean(seen["log"])[rows]) ** 2) * counts / np.maximum(counts - 1, 1))
    noise = max(_LEAST_NOISE, _NOISE_GAIN * float(np.quantile(np.append(scatters[counts > 3], 0), 0.25)))
    likelihoods = _likelihoods(seen, noise, count)
    odds = likelihoods - likelihoods[:, :1]
    # From one side alone, a shiny patch is as steady as a matte one. Then only the network can tell.
    spread_rad2 = 2 * np.maximum(1 - np.linalg.norm([mean(axis) for axis in seen["bearing"].T], axis=0), 0)
    odds = np.where(odds < 0, odds * np.minimum(spread_rad2 / _TELLING_RAD**2, 1)[:, None], odds)
    odds[:, 1:] += np.clip(np.log((mean(seen["network"])[:, None] + 0.01) / _NETWORK_EVEN), -1, 1)
    return odds


def _patches(mesh: Mesh, side_m: float) -> tuple[Array, Array, Array]:
    """Each vertex's patch; and each patch's centre and normal."""
    of_vertex = cell_groups(mesh.vertices_m - mesh.vertices_m.min(0, initial=0), side_m)
    centres_m, of_face = group_means(of_vertex, mesh.vertices_m), of_vertex[mesh.faces[:, 0]]
    a, b, c = (mesh.vertices_m[corners] for corners in mesh.faces.T)
    normals = np.column_stack([np.bincount(of_face, column, len(centres_m)) for column in np.cross(b - a, c - a).T])
    return of_vertex, centres_m, normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)


def _likelihoods(seen: Array, noise: float, count: int) -> Array:
    """Patches x finishes, in logarithms, with each patch's own albedo and Fresnel gain integrated out."""
    rows, logs, grazing, columns = seen["patch"], seen["log"], seen["grazing"], []
    for scatter, rise in zip(np.maximum(_SCATTER, _IN_NOISES * noise), _RISE, strict=True):
        weights = 1 / (seen["variance"] + scatter**2)
        totals = np.bincount(rows, weights, count) + 1e-9
        errors, slants = (each - (np.bincount(rows, weights * each, count) / totals)[rows] for each in (logs, grazing))
        spread, joint, misfit = (
            np.bincount(rows, weights * each, count) for each in (slants**2, slants * errors, errors**2)
        )
        misfit -= rise**2 * joint**2 / (1 + rise**2 * spread)
        volume = np.log(totals) + np.log1p(rise**2 * spread) - np.bincount(rows, np.log(weights), count)
        columns.append(-(misfit + volume) / 2)
    return np.column_stack(columns)


def _pooled(odds: Array, judged: Array, centres_m: Array, normals: Array, side_m: float) -> tuple[Array, Array]:
    """Neighbours on one surface vote. Gives each finish's chance, and which patches had voters."""
    votes = np.clip(odds, -_MOST_ODDS, _MOST_ODDS + np.clip(0.1 * (odds - odds[:, 1:2]), 0, 1))
    votes = np.column_stack([votes, np.ones(len(votes))]) * judged[:, None]
    distances_m, near = KDTree(centres_m).query(centres_m, _NEIGHBOURS, distance_upper_bound=3 * side_m)
    near = np.minimum(near, len(centres_m) - 1)
    edges = np.isfinite(distances_m) * ((normals[near] * normals[:, None]).sum(2) > 0.6)
    edges[:, 0] = True
    mixing = csr_array(
        ((edges / edges.sum(1, keepdims=True)).ravel(), near.ravel(), np.arange(0, near.size + 1, _NEIGHBOURS)),
        (len(near),) * 2,
    )
    for _ in range(_SPREADINGS):
        votes = mixing @ votes
    return softmax(_NEIGHBOURS * _VOTE * votes[:, :3] / (votes[:, 3:] + 0.01) + _PRIOR_ODDS, axis=1), votes[:, 3] > 0.01
