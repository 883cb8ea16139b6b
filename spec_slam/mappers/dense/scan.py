"""Cleans a snapshot's depth: ghosts go, glossy patches are filled from their plane, and drops stay open."""

from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.geometry.vectors import Vector
from spec_slam.mappers.dense.gaps import Gaps, grown
from spec_slam.mappers.dense.levels import HIGHEST_CAMERA_M, SAME_LEVEL_M, Level, height_of
from spec_slam.mappers.dense.ramps import follow_ground
from spec_slam.runtime.jit import kernel
from spec_slam.types.materials import MIRROR
from spec_slam.types.segments import crossings
from spec_slam.types.snapshot import Snapshot
from spec_slam.uncertainty.trust import depth_is_faulty, is_glossy

MOST_NOISE_M, _MIRROR_RANGE_M = 0.2, 10.0
_DROP_RANGE_M = 2.5  # farther off, the floor's tilt is not known well enough


@dataclass
class Scan:
    camera: Camera
    T_map_camera: Array
    noise_per_m: float
    rays: Array
    rgb: Array
    depth_m: Array
    """0 where nothing is known."""
    incidence: Array
    """Distance from the surface, for each metre of depth. It is small on a floor that is far away."""
    is_filled: Array
    floor: Array
    """Its plane, in the camera frame; zero on another storey."""
    is_floor: Array
    is_safe: Array
    """Floor that is certain enough for a robot to drive on."""
    is_open: Array
    """The floor may have a drop there. That takes back what other views filled."""
    is_void: Array
    """The sensor gave no reading, or one too far to use."""

    def heights_m(self, depth_m: Array) -> Array:
        """Above the floor's plane."""
        return (1 - self.rays @ self.floor.astype(np.float32) * depth_m) / np.float32(np.linalg.norm(self.floor))

    def hazards(self, depth_m: Array, lowest_m: float, highest_m: float) -> tuple[Array, Array]:
        """The pixels that show an obstacle, and those that look into a drop."""
        heights_m = self.heights_m(depth_m)
        is_ground = self.is_floor | follow_ground(depth_m, heights_m)
        known, is_near = (depth_m > 0) & ~is_ground, self.rays @ self.floor.astype(np.float32) > 1 / _DROP_RANGE_M
        sunken = ((known & (heights_m < -lowest_m)) | (self.is_open & ~is_ground)) & is_near
        return known & (heights_m > lowest_m) & (heights_m < highest_m), sunken


@kernel
def pixel_of(point: Vector, pinhole: Array, image: Array) -> tuple[int, int]:
    """Column and row; negative if the point is out of view."""
    x, y, z = point
    column, row = pinhole[0] * x / z + pinhole[2] + 0.5, pinhole[1] * y / z + pinhole[3] + 0.5
    if z > 0.1 and 0 <= column < image.shape[1] and 0 <= row < image.shape[0]:
        return int(column), int(row)
    return -1, -1


def clean(
    snapshot: Snapshot, T_map_camera: Array, levels: list[Level], floor_m: float, shiny: Array, mirrors: Array
) -> Scan:
    camera, rays, noise_per_m = snapshot.camera, snapshot.rays(), snapshot.noise_per_m
    rgb, read = snapshot.rgb(), snapshot.dense_inverse_depth_per_m()
    view_dependence, depth_fault = snapshot.mask()
    on_mirror = _stop_at(mirrors, rays, T_map_camera, read)
    on_shiny, behind_mirror = _by_finish(snapshot, T_map_camera, read, shiny)
    glossy = is_glossy(view_dependence) | on_shiny
    inverse, incidence = read * (on_mirror | ~(depth_is_faulty(depth_fault) | behind_mirror)), np.ones_like(read)
    is_filled, is_floor, is_safe, is_open = np.zeros((4, *read.shape), bool)
    tables, floor = _tables_and_floor(levels, T_map_camera, floor_m)
    for plane in [*tables, floor] if floor.any() else tables:
        gaps = Gaps(camera, rays, read, noise_per_m, plane)
        patches, sheen, ghosts = np.zeros((3, *read.shape), bool)
        if len(snapshot.mask_jpeg):
            patches, ghosts = gaps.glossy_patches(glossy), gaps.ghosts(glossy, plane is floor)
            if plane is floor:
                sheen = gaps.sheen(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        filled = (patches | sheen) & ~is_filled
        inverse[ghosts & ~is_filled] = 0
        # A reading that lies on the plane is right, whatever the network thinks of it.
        inverse = np.where(filled, gaps.expected, np.where(gaps.on_plane & ~is_filled, read, inverse))
        on_plane = (gaps.on_plane & ~is_filled) | filled
        is_filled = is_filled | filled
        incidence = np.where(on_plane, gaps.incidence, incidence)
        if plane is floor:
            # Within the depth's noise, a wall or a rim passes for floor over a band this wide.
            band_px = 2 + round(2.5 * noise_per_m * camera.fy / float(np.linalg.norm(floor)))
            upright = cv2.medianBlur((gaps.above | (gaps.beneath & ~patches)).view(np.uint8), 3)
            is_floor, is_safe = on_plane, on_plane & (gaps.on_plane | patches) & ~grown(upright, band_px)
            is_open = gaps.drops() & ~is_filled
    known = inverse > (farthest_per_m := np.sqrt(noise_per_m / MOST_NOISE_M))
    depth_m = np.where(known, 1 / np.maximum(inverse, 1e-3), 0).astype(np.float32)
    parts = depth_m, incidence, is_filled, floor, is_floor, is_safe & known, is_open, read <= farthest_per_m
    return Scan(camera, T_map_camera, noise_per_m, rays, rgb, *parts)


def _stop_at(mirrors: Array, rays: Array, T_map_camera: Array, read: Array) -> Array:
    """Puts each mirror's own inverse depth in place of what was read behind it, and gives those pixels."""
    stopped, origin_m = np.zeros(read.shape, bool), T_map_camera[:3, 3]
    ends = (mirrors["ends_m"] - origin_m) @ T_map_camera[:3, :3]
    for mirror in mirrors[(ends[..., 2].max(1) > 0) & (np.linalg.norm(ends, axis=2).min(1) < _MIRROR_RANGE_M)]:
        inverse = 1 / crossings(mirror, origin_m.astype(np.float32), rays @ T_map_camera[:3, :3].T.astype(np.float32))
        stopped |= inverse > read
        np.maximum(read, inverse, out=read, casting="same_kind")
    return stopped


def _by_finish(snapshot: Snapshot, T_map_camera: Array, read: Array, shiny: Array) -> tuple[Array, Array]:
    """The pixels that look at a patch that is known to shine, and those whose reading lies behind a known mirror."""
    points, camera = transform(invert(T_map_camera), shiny["position_m"].astype(float)), snapshot.camera
    shown = camera.contains(pixels := camera.project(points)) & bool(len(snapshot.mask_jpeg))
    nearest = np.zeros((2, *read.shape), np.float32)
    _splat(
        pixels[shown],
        points[shown, 2].copy(),
        shiny["radius_m"][shown] * camera.fx,
        shiny["finish"][shown] == MIRROR,
        nearest,
    )
    return (nearest[0] > 0) & (read < 1.1 * nearest[0]), read < 0.8 * nearest[1] - 3 * snapshot.noise_per_m


@kernel
def _splat(pixels: Array, depths_m: Array, radii_px_m: Array, is_mirror: Array, nearest: Array) -> None:
    """Inverse depth of every patch, and of the mirrors. A mirror's is drawn small, so that it hides no neighbour."""
    for at in range(len(pixels)):
        for layer in range(1 + is_mirror[at]):
            u, v, reach = round(pixels[at, 0]), round(pixels[at, 1]), int(radii_px_m[at] / depths_m[at] / (1 + layer))
            for row in range(max(v - reach, 0), min(v + reach + 1, nearest.shape[1])):
                for column in range(max(u - reach, 0), min(u + reach + 1, nearest.shape[2])):
                    nearest[layer, row, column] = max(nearest[layer, row, column], 1 / depths_m[at])


def _tables_and_floor(levels: list[Level], T_map_camera: Array, floor_m: float) -> tuple[list[Array], Array]:
    """The floor is as this view sees it, so that drift does not raise it into an obstacle."""
    camera_height_m = T_map_camera[2, 3] - floor_m
    if not 0 < camera_height_m < HIGHEST_CAMERA_M + SAME_LEVEL_M:
        return [level.plane for level in levels], np.zeros(3)
    heights_m = [height_of(level, T_map_camera) - floor_m for level in levels]
    floors = [level for level, height_m in zip(levels, heights_m, strict=True) if abs(height_m) < SAME_LEVEL_M]
    floor = max(floors, key=lambda level: level.area).plane if floors else -T_map_camera[2, :3] / camera_height_m
    return [level.plane for level, height_m in zip(levels, heights_m, strict=True) if height_m >= SAME_LEVEL_M], floor
