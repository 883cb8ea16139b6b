"""Depth for a single camera's snapshots, by multi-view stereo, and the mesh that they give.

The sweep runs around the surface that the landmarks span. So it follows slanted floors, and where a wall is blank,
semi-global matching keeps to that surface's shape.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import griddata
from tqdm import tqdm

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.dense.scan import Scan
from spec_slam.mappers.dense.volume import VOXEL_PER_DEPTH, Volume, affordable_voxel_m
from spec_slam.runtime.jit import allocating_kernel
from spec_slam.types.mesh import Mesh
from spec_slam.types.snapshot import pixel_rays
from spec_slam.types.snapshot_cache import SnapshotCache
from spec_slam.uncertainty.trust import is_glossy

_RATIOS = np.exp(np.linspace(-0.8, 0.8, 32, dtype=np.float32))  # of inverse depth, to the landmarks' surface
_FAINT = 2.0  # grey levels
_NEIGHBOURS, _LEAST_LANDMARKS = (-3, -1, 1, 3), 8
_UNSEEN_COST, _MOST_COST, _SMALL_STEP_COST, _JUMP_COST = 0.5, 1.2, 0.35, 2.0
_SMOOTHED, _SAME_DEPTH, _NOISE = 0.15, 0.06, 0.02  # shares of the inverse depth


class _View(NamedTuple):
    camera: Camera
    T_map_camera: Array
    texture: Array
    is_glossy: Array
    landmarks: Array
    """In the map frame."""


def inverse_depths(cache: SnapshotCache) -> Iterator[tuple[int, Array]]:
    """Each snapshot's, in the map's unit. It is 0 where no neighbouring view agrees."""
    keys = [key for key in cache.poses if key in cache.snapshots]
    view = lru_cache(16)(lambda at: _view(cache, keys[at]))

    def around(at: int) -> list[int]:
        return [at + step for step in _NEIGHBOURS if 0 <= at + step < len(keys)]

    swept = lru_cache(16)(lambda at: _swept(view(at), [view(each) for each in around(at)]))
    for at, key in enumerate(keys):
        votes = sum(_agrees(view(at), swept(at), view(each), swept(each)) for each in around(at))
        yield key, swept(at) * (np.asarray(votes) > 0)


def multi_view_mesh(cache: SnapshotCache, voxel_m: float) -> Mesh:
    """`voxel_m` is 0 to suit the scene."""
    points = [(_view(cache, key).landmarks, pose) for key, pose in cache.poses.items()]
    ranges = np.concatenate([np.linalg.norm(each - pose[:3, 3], axis=1) for each, pose in points])
    if not len(ranges):
        return Mesh()
    typical = float(np.median(ranges))
    volume = Volume(
        affordable_voxel_m(np.vstack([each for each, _ in points]), voxel_m or 1.5 * VOXEL_PER_DEPTH * typical)
    )
    for key, inverse in tqdm(inverse_depths(cache), "mesh", len(cache.poses), unit="keyframe", delay=2):
        snapshot, none = cache.snapshots[key], np.zeros(inverse.shape, bool)
        depth = np.divide(1, inverse, out=np.zeros_like(inverse), where=inverse > 0.3 / typical)
        readings = (
            snapshot.rays(),
            snapshot.rgb(),
            depth,
            np.ones_like(depth),
            none,
            np.zeros(3),
            none,
            none,
            none,
            none,
        )
        volume.fuse(Scan(snapshot.camera, cache.poses[key], _NOISE / typical, *readings))
    return volume.mesh()


def _view(cache: SnapshotCache, key: int) -> _View:
    snapshot, pose = cache.snapshots[key], cache.poses[key]
    grey, sparse = cv2.cvtColor(snapshot.rgb(), cv2.COLOR_RGB2GRAY).astype(np.float32), snapshot.inverse_depth_per_m()
    detail = grey - cv2.blur(grey, (9, 9))
    texture = detail / np.sqrt(cv2.blur(detail**2, (9, 9)) + _FAINT**2)
    landmarks = transform(pose, snapshot.rays()[sparse > 0] * cache.units_m[key] / sparse[sparse > 0, None])
    return _View(snapshot.camera, pose, texture, is_glossy(snapshot.mask()[0]), landmarks)


def _spanned(view: _View, landmarks: Array) -> Array | None:
    """The inverse depth of a smooth surface through them."""
    points, (height, width) = transform(invert(view.T_map_camera), landmarks), view.texture.shape
    shown = view.camera.contains(pixels := view.camera.project(points), -20)
    if shown.sum() < _LEAST_LANDMARKS:
        return None
    grid = np.meshgrid(np.linspace(0, width - 1, width // 8), np.linspace(0, height - 1, height // 8))
    linear, nearest = (
        griddata(pixels[shown], 1 / points[shown, 2], tuple(grid), way, rescale=True) for way in ("linear", "nearest")
    )
    coarse = cv2.medianBlur(np.where(np.isnan(linear), nearest, linear).astype(np.float32), 5)
    return cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1.5), (width, height))


def _swept(view: _View, others: list[_View]) -> Array:
    prior = _spanned(view, np.vstack([each.landmarks for each in (view, *others[1:3])]))
    if prior is None or not others:
        return np.zeros_like(view.texture)
    costs = np.array([_costs(view, each, prior) for each in others], np.float32)
    # What one view has hidden, another shows.
    mixed = (costs.mean(0) + costs.min(0)) / 2 * np.where(view.is_glossy, np.float32(0.3), np.float32(1))
    costs = np.ascontiguousarray(mixed.transpose(1, 2, 0))
    total = np.zeros_like(costs)
    for turned in (np.s_[:], np.s_[::-1]):
        _aggregate(costs[:, turned], total[:, turned])
        _aggregate(costs.transpose(1, 0, 2)[:, turned], total.transpose(1, 0, 2)[:, turned])
    best = total.argmin(2).clip(1, len(_RATIOS) - 2)
    before, at, after = (np.take_along_axis(total, best[..., None] + step, 2)[..., 0] for step in (-1, 0, 1))
    between = np.clip((before - after) / np.maximum(2 * (before + after - 2 * at), 1e-6), -0.5, 0.5)
    found = np.log(_RATIOS[best]) + np.log(_RATIOS[1] / _RATIOS[0]) * between
    return prior * np.exp(cv2.bilateralFilter(cv2.medianBlur(found, 5), 9, _SMOOTHED, 4))


def _projector(view: _View, other: _View) -> tuple[Array, Array]:
    """A pixel of inverse depth d lands in the other view at far + d * shift, in homogeneous coordinates."""
    matrix = (other.camera.matrix @ (invert(other.T_map_camera) @ view.T_map_camera)[:3]).astype(np.float32)
    return np.tensordot(matrix[:, :3], pixel_rays(view.camera), (1, 2)), matrix[:, 3, None, None]


def _costs(view: _View, other: _View, prior: Array) -> list[Array]:
    (far, shift), costs = _projector(view, other), []
    shift = shift * prior
    for ratio in _RATIOS:
        x, y, z = far + ratio * shift
        z = np.maximum(z, np.float32(1e-3))
        warped = cv2.remap(other.texture, x / z, y / z, cv2.INTER_LINEAR, borderValue=(np.nan,))
        costs.append(
            cv2.blur(cv2.patchNaNs(np.minimum(cv2.absdiff(view.texture, warped), _MOST_COST), _UNSEEN_COST), (5, 5))
        )
    return costs


def _agrees(view: _View, inverse: Array, other: _View, theirs: Array) -> Array:
    far, shift = _projector(view, other)
    x, y, z = far + inverse * shift
    z = np.maximum(z, np.float32(1e-3))
    return np.abs(cv2.remap(theirs, x / z, y / z, cv2.INTER_NEAREST) * z - inverse) < _SAME_DEPTH * inverse


@allocating_kernel
def _aggregate(costs: Array, total: Array) -> None:
    """Semi-global matching along each row (Hirschmüller 2008)."""
    labels = costs.shape[2]
    before, now = np.empty(labels + 2, np.float32), np.empty(labels + 2, np.float32)
    for row in range(costs.shape[0]):
        before[:], least = 0, np.float32(0)
        before[0] = before[-1] = now[0] = now[-1] = np.inf
        for column in range(costs.shape[1]):
            new_least = np.float32(np.inf)
            for label in range(labels):
                step = min(before[label], before[label + 2]) + np.float32(_SMALL_STEP_COST)
                value = costs[row, column, label] + min(before[label + 1], step, least + np.float32(_JUMP_COST)) - least
                now[label + 1], new_least = value, min(new_least, value)
                total[row, column, label] += value
            before, now, least = now, before, new_least
