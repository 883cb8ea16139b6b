"""Light transport: Lambert, a GGX highlight for each lamp, and one Fresnel-weighted mirror bounce."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.geometry.vectors import Vector, dot, moved, product, scaled, turned, unit, vector
from spec_slam.photometric.reflectance import fresnel, lobe
from spec_slam.runtime.jit import kernel
from spec_slam.simulation.intersect import bounding_spheres, nearest_hit
from spec_slam.simulation.scene import Scene
from spec_slam.simulation.textures import MIP_LEVELS, SIDE_PX

HEADLAMP_OFFSET_M = np.array([0.06, -0.05, 0.0])
DIFFUSE, HIGHLIGHT, MIRRORED, FRESNEL, DEPTH, MIRRORED_DEPTH, ROUGHNESS, BEND, FACING = 0, 3, 6, 9, 12, 13, 14, 15, 16


@dataclass(frozen=True)
class Layers:
    """What reaches each pixel, before any sensor. Radiance is linear RGB."""

    diffuse: Array
    specular: Array
    depth_m: Array
    mirrored_depth_m: Array
    """Along the folded ray, to the thing that is seen in the surface."""
    roughness: Array
    bend: Array
    """0 on a perfectly flat surface, growing with waves and curvature."""
    facing: Array
    """Cosine of the angle of incidence."""


def render(scene: Scene, rays: Array, T_world_camera: Array) -> Layers:
    """With a rolling shutter, `T_world_camera` holds a pose for each row."""
    behind = _opaque(scene, rays, T_world_camera)
    if not len(scene.panes):
        return behind
    front = _opaque(replace(scene, surfaces=np.concatenate([scene.surfaces, scene.panes])), rays, T_world_camera)
    on_pane = (front.depth_m < behind.depth_m - 1e-3)[..., None]
    through = (1 - on_pane * fresnel(front.facing, float(scene.panes["reflectance"].max()), 0.0)[..., None]).astype(
        "f4"
    )
    return replace(
        behind, diffuse=through * behind.diffuse, specular=through * behind.specular + on_pane * front.specular
    )


def _opaque(scene: Scene, rays: Array, T_world_camera: Array) -> Layers:
    poses = np.broadcast_to(T_world_camera, (len(rays), 4, 4))
    lights = scene.lights
    if scene.headlamp_power:
        lights = np.vstack(
            [lights, [*transform(poses[len(poses) // 2], HEADLAMP_OFFSET_M), *[scene.headlamp_power] * 3]]
        )
    height, width, _ = rays.shape
    pixel_rad = float(rays[height // 2, width // 2 + 1, 0] - rays[height // 2, width // 2, 0])
    directions, origins = rays @ poses[:, :3, :3].transpose(0, 2, 1), poses[:, :3, 3].copy()
    out = np.zeros((height, width, FACING + 1), np.float32)
    geometry = scene.surfaces, bounding_spheres(scene.surfaces), scene.room_size_m
    _trace(*geometry, scene.atlas, lights, scene.ambient, origins, directions, pixel_rad, out)
    diffuse, highlight, mirrored, shares = (out[..., at : at + 3] for at in (DIFFUSE, HIGHLIGHT, MIRRORED, FRESNEL))
    specular = highlight + shares * _frosted(mirrored, out[..., ROUGHNESS], pixel_rad)
    return Layers(diffuse, specular, *(out[..., at] for at in (DEPTH, MIRRORED_DEPTH, ROUGHNESS, BEND, FACING)))


def _frosted(mirrored: Array, roughness: Array, pixel_rad: float) -> Array:
    """Blur in the image stands in for the many rays that a rough reflection would need."""
    shiny = (roughness > 0).astype(np.float32)
    if not shiny.any():
        return mirrored
    mirrored = np.ascontiguousarray(mirrored)
    blur_px = 0.6 * roughness**2 / pixel_rad
    frosted = mirrored
    for sigma_px in (2.0, 8.0):
        box = (int(3.5 * sigma_px) | 1,) * 2
        soft = cv2.stackBlur(mirrored, box) / (cv2.stackBlur(shiny, box)[..., None] + 1e-3)
        frosted = frosted + (soft - frosted) * np.clip(1.3 * blur_px / sigma_px - 0.3, 0, 1)[..., None]
    return np.maximum(frosted, 0)


@kernel
def _texel(atlas: Array, texture: int, level: int, u: float, v: float) -> Vector:
    side, first = SIDE_PX >> level, (SIDE_PX**2 - (SIDE_PX >> level) ** 2) * 4 // 3
    x, y = u * side - 0.5, v * side - 0.5
    left, top = math.floor(x), math.floor(y)
    total = (0.0, 0.0, 0.0)
    for row in range(top, top + 2):
        for column in range(left, left + 2):
            at = first + (row & (side - 1)) * side + (column & (side - 1))
            rgb = float(atlas[texture, at, 0]), float(atlas[texture, at, 1]), float(atlas[texture, at, 2])
            total = moved(total, rgb, (1 - abs(x - column)) * (1 - abs(y - row)))
    return total


@kernel
def _albedo(surfaces: Array, index: int, atlas: Array, point: Vector, normal: Vector, footprint_m: float) -> Vector:
    surface = surfaces[index]
    cos, sin = surface.yaw_cos_sin[0], surface.yaw_cos_sin[1]
    x, y, z = scaled(turned(point, cos, -sin), 1 / surface.texture_span_m)
    u, v = (x, y) if abs(normal[2]) > 0.75 else (x + y, -z)
    u, v = u + 0.37 * index, v + 0.61 * index
    level = min(math.log2(max(footprint_m * SIDE_PX / surface.texture_span_m, 1.0)), MIP_LEVELS - 1.001)
    sharp, soft = _texel(atlas, surface.texture, int(level), u, v), _texel(atlas, surface.texture, int(level) + 1, u, v)
    picture = moved(scaled(sharp, 1 - level % 1), soft, level % 1)
    plain = scaled((1.0, 1.0, 1.0), 0.6 * (1 - surface.texture_contrast))
    return product(moved(plain, picture, surface.texture_contrast), vector(surface.tint))


@kernel
def _ripples(point: Vector, wave_length_m: float) -> Vector:
    x, y, z = scaled(point, 2 * math.pi / wave_length_m)
    a = math.sin(x + 0.6 * y - 0.3 * z)
    b, c = math.sin(0.7 * z - 0.5 * x + 1.2 * y), math.sin(1.4 * z + 0.8 * x + a)
    return a - 0.5 * b + 0.4 * c, 0.6 * a + b - 0.3 * c, 0.5 * b + c


@kernel
def _lamp_light(
    lights: Array, first_lit: bool, point: Vector, normal: Vector, glossy_normal: Vector, view: Vector, roughness: float
) -> tuple[Vector, Vector]:
    """Irradiance, and the highlight before Fresnel."""
    irradiance = highlight = (0.0, 0.0, 0.0)
    for index in range(0 if first_lit else 1, len(lights)):
        offset = moved((lights[index, 0], lights[index, 1], lights[index, 2]), point, -1.0)
        towards, power = unit(offset), (lights[index, 3], lights[index, 4], lights[index, 5])
        incidence, falloff = max(dot(normal, towards), 0.0), 1 / (1 + dot(offset, offset))
        irradiance = moved(irradiance, power, incidence * falloff)
        if roughness > 0:
            halfway = dot(glossy_normal, unit(moved(towards, view, 1.0)))
            highlight = moved(highlight, power, lobe(halfway, incidence, dot(normal, view), roughness) * falloff)
    return irradiance, highlight


@kernel
def _trace(
    surfaces: Array,
    spheres: Array,
    room_size_m: Array,
    atlas: Array,
    lights: Array,
    ambient: float,
    origins: Array,
    directions: Array,
    pixel_rad: float,
    out: Array,
) -> None:
    white = (1.0, 1.0, 1.0)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            pixel, origin = out[row, column], vector(origins[row])
            direction = unit(vector(directions[row, column]))
            depth_per_m = 1 / dot(direction, vector(directions[row, column]))
            travelled_m, spread = 0.0, pixel_rad
            for bounce in range(2):
                distance, index, normal = nearest_hit(surfaces, spheres, room_size_m, origin, direction)
                surface, travelled_m = surfaces[index], travelled_m + distance
                origin = moved(moved(origin, direction, distance), normal, 1e-4)
                view = scaled(direction, -1.0)
                facing = max(dot(normal, view), 1e-3)
                albedo = _albedo(surfaces, index, atlas, origin, normal, travelled_m * spread / math.sqrt(facing))

                gloss, glossy_normal = 1.0 if bounce == 0 and surface.reflectance > 0 else 0.0, normal
                if gloss and surface.dry_share:
                    gloss = min(max(8 * (_ripples(origin, 1.7)[0] / 3 + 0.5 - surface.dry_share), 0.0), 1.0)
                if gloss and surface.wave_slope:
                    glossy_normal = unit(moved(normal, _ripples(origin, surface.wave_length_m), surface.wave_slope))
                roughness = surface.roughness if gloss else 0.0

                to_lamp, lit = moved(vector(lights[0]), origin, -1.0), True
                if bounce == 0 and dot(to_lamp, normal) > 0:
                    lit = nearest_hit(surfaces, spheres, room_size_m, origin, unit(to_lamp))[0] ** 2 > dot(
                        to_lamp, to_lamp
                    )
                irradiance, highlight = _lamp_light(lights, lit, origin, normal, glossy_normal, view, roughness)
                glow = ambient * (0.8 + 0.15 * normal[2] + 0.1 * normal[0]) + surface.emission
                radiance = product(albedo, moved(irradiance, white, glow))
                mirroring = gloss * fresnel(facing, surface.reflectance, roughness)
                for channel in range(3):
                    pixel[MIRRORED if bounce else DIFFUSE :][channel] = radiance[channel] * (1 - mirroring)
                pixel[MIRRORED_DEPTH] = travelled_m * depth_per_m
                if bounce == 0:
                    pixel[DEPTH], pixel[FACING], pixel[ROUGHNESS] = pixel[MIRRORED_DEPTH], facing, roughness
                if not gloss:
                    break
                for channel in range(3):
                    weight = mirroring * (1 + 0.7 * surface.metal * (min(2 * albedo[channel], 1.0) - 1))
                    pixel[FRESNEL + channel], pixel[HIGHLIGHT + channel] = weight, weight * highlight[channel]
                curved = surface.kind != 0 and abs(normal[2]) < 0.9999
                pixel[BEND] = surface.wave_slope / surface.wave_length_m + curved
                spread *= 1 + 4 * curved
                direction = moved(direction, glossy_normal, -2 * dot(direction, glossy_normal))
                direction = unit(moved(direction, normal, max(0.01 - dot(direction, normal), 0.0)))
