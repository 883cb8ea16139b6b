"""A coloured TSDF in Open3D's voxel blocks.

Open3D holds the blocks and meshes them. The update is ours, since its own has no weight per reading, loses a floor
that is seen at a grazing angle, and never clears what has gone.
"""

import math
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.geometry.vectors import dot, moved, vector
from spec_slam.mappers.dense.scan import Scan, pixel_of
from spec_slam.runtime.jit import kernel
from spec_slam.types.mesh import Mesh

MOST_BYTES, VOXEL_PER_DEPTH = 200 << 20, 0.011
_BLOCK_BYTES = 20 * 8**3
_SIDE = 8  # voxels in a block
_BAND_VOXELS, _MOST_NOISE_VOXELS = 2.5, 6
_LEAST_WEIGHT, _MOST_WEIGHT, _FILL_WEIGHT, _FIRM_WEIGHT = 0.05, 6.0, 0.0625, 0.5
_SPECK_FACES = 40
_DEPTH, _INCIDENCE, _FILLED, _OPEN = range(4)


class Volume:
    def __init__(self, voxel_m: float) -> None:
        self.voxel_m, self.size_bytes = float(voxel_m), 0

    @cached_property
    def _blocks(self) -> Any:
        geometry, single = import_module("open3d").t.geometry, import_module("open3d").core.float32
        return geometry.VoxelBlockGrid(("tsdf", "weight", "color"), (single,) * 3, (1, 1, 3), self.voxel_m, _SIDE, 4096)

    def fuse(self, scan: Scan) -> None:
        table, block_m = self._blocks.hashmap(), _SIDE * self.voxel_m
        sharp_m = scan.depth_m * (
            scan.noise_per_m * scan.depth_m**2 * scan.incidence < _MOST_NOISE_VOXELS * self.voxel_m
        )
        depth_m, rays = sharp_m[::2, ::2], scan.rays[::2, ::2]
        if not depth_m.any():
            return
        points_m = transform(scan.T_map_camera, rays[depth_m > 0] * depth_m[depth_m > 0, None])
        table.activate(import_module("open3d").core.Tensor(_blocks_around(points_m / self.voxel_m)))
        rows = table.active_buf_indices().numpy()
        self.size_bytes = len(rows) * _BLOCK_BYTES
        corners_m, T_camera_map = table.key_tensor().numpy()[rows] * block_m, invert(scan.T_map_camera)
        # Every block in view, since a ray that passes through one clears it.
        x, y, z = transform(T_camera_map, corners_m + block_m / 2).T
        widest = np.abs(rays[[0, -1], [0, -1], :2]).max(0)
        seen = (z < depth_m.max() + 2 * block_m) & (np.outer(z + block_m, widest) + block_m > np.abs([x, y]).T).all(1)
        stores = (self._blocks.attribute(name).numpy().reshape(-1) for name in ("tsdf", "weight", "color"))
        readings = np.dstack([scan.depth_m, scan.incidence, scan.is_filled, scan.is_open]).astype(np.float32)
        steps_m = self.voxel_m * np.ascontiguousarray(T_camera_map[:3, :3].T)
        lattice = rows[seen], transform(T_camera_map, corners_m[seen]), steps_m, self.voxel_m
        _fuse(*lattice, scan.camera.parameters, readings, scan.rgb, scan.floor, scan.noise_per_m, *stores)

    def mesh(self) -> Mesh:
        if not self.size_bytes:
            return Mesh()
        found = self._blocks.extract_triangle_mesh(_LEAST_WEIGHT)
        rgb = (255 * found.vertex.colors.numpy()).clip(0, 255).astype(np.uint8)
        return Mesh(found.vertex.positions.numpy(), found.triangle.indices.numpy(), rgb).without_specks(_SPECK_FACES)


def affordable_voxel_m(surface_m: Array, wanted_m: float) -> float:
    """From a sample of what will be fused, with room to spare, so that the volume is seldom built twice."""
    while len(surface_m) and len(_blocks_around(surface_m / wanted_m)) * _BLOCK_BYTES > 0.8 * MOST_BYTES:
        wanted_m *= 1.15
    return wanted_m


def _blocks_around(points: Array) -> Array:
    """Of points in voxels, with a margin on each side."""
    shape, offset, margin = (1 << 20,) * 3, 1 << 19, _SIDE // 2
    halves = np.unique(np.ravel_multi_index(np.floor(points.T / margin).astype(np.int64) + offset, shape))
    around = np.array(np.unravel_index(halves, shape))[:, :, None] + (2 * np.indices((2, 2, 2)) - 1).reshape(3, 1, 8)
    blocks = np.unique(np.ravel_multi_index(around.reshape(3, -1) // 2, shape))
    return (np.column_stack(np.unravel_index(blocks, shape)) - offset // 2).astype(np.int32)


@kernel
def _fuse(
    rows: Array,
    corners_m: Array,
    steps_m: Array,
    voxel_m: float,
    pinhole: Array,
    readings: Array,
    rgb: Array,
    floor: Array,
    noise_per_m: float,
    distances: Array,
    weights: Array,
    colours: Array,
) -> None:
    height_voxels = 1 / (math.sqrt(dot(vector(floor), vector(floor))) * voxel_m)
    up_m = vector(steps_m[2])
    for block in range(len(rows)):
        for at in range(_SIDE**3):
            point = moved(vector(corners_m[block]), vector(steps_m[0]), at % _SIDE)
            point = moved(moved(point, vector(steps_m[1]), at // _SIDE % _SIDE), vector(steps_m[2]), at // _SIDE**2)
            (u, v), voxel, z = pixel_of(point, pinhole, readings), rows[block] * _SIDE**3 + at, point[2]
            if u < 0:
                continue
            # What was filled in is a guess: it clears nothing, and yields to any reading or any sign of a drop.
            is_guess, sunk = weights[voxel] <= _FILL_WEIGHT, (dot(vector(floor), point) - 1) * height_voxels
            if weights[voxel] < _FIRM_WEIGHT and 0 < sunk < 2 * _BAND_VOXELS:
                above = pixel_of(moved(point, up_m, sunk), pinhole, readings)
                if above[0] >= 0 and readings[above[1], above[0], _OPEN]:
                    distances[voxel], weights[voxel] = voxel_m, 2 * _FILL_WEIGHT
            depth_m, incidence, is_filled = readings[v, u, _DEPTH], readings[v, u, _INCIDENCE], readings[v, u, _FILLED]
            distance_m, sigma_m = (depth_m - z) * incidence, noise_per_m * z * z * incidence
            band_m = _BAND_VOXELS * voxel_m + 1.5 * sigma_m
            if depth_m == 0 or distance_m < -band_m:
                continue
            # At a grazing angle, a ray through a floor's edge runs on just under its level, far out over the drop.
            if distance_m < 0 and incidence < 1:
                above = pixel_of(moved(point, up_m, -distance_m / voxel_m), pinhole, readings)
                if above[0] < 0 or readings[above[1], above[0], _INCIDENCE] == 1:
                    continue
                is_filled = readings[above[1], above[0], _FILLED]
            if is_filled and (distance_m > band_m or not is_guess):
                continue
            # The further behind a surface, the likelier that it is open air again.
            weight = (0.2 if distance_m < -voxel_m - sigma_m else 1.0) / (1 + (sigma_m / voxel_m) ** 2)
            weight, total = (_FILL_WEIGHT, _FILL_WEIGHT) if is_filled else (weight, weights[voxel] + weight)
            distances[voxel] += (min(distance_m, band_m) - distances[voxel]) * weight / total
            weights[voxel] = min(total, _MOST_WEIGHT)
            for channel in range(3 if distance_m < band_m or total == weight else 0):
                colours[3 * voxel + channel] += (rgb[v, u, channel] - colours[3 * voxel + channel]) * weight / total
