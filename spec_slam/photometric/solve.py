"""Picks the method that the pictures allow, and gives normals, albedo and finish."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import sched_getaffinity

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.photometric.harmonics import albedo_of, four_harmonics, nine_harmonics, straightened
from spec_slam.photometric.lambert import scaled_normals, unit
from spec_slam.photometric.material import finishes, fit_material
from spec_slam.photometric.refiner import refined
from spec_slam.photometric.relief import fused_depth_m, heights_px, inflated_px, normals_of_depth, normals_of_heights
from spec_slam.photometric.single import shape_from_shading
from spec_slam.photometric.stillness import check_still
from spec_slam.photometric.transport import bounced
from spec_slam.photometric.uncalibrated import SURE_HIGHLIGHTS, estimate_lights, relit
from spec_slam.types.materials import UNKNOWN
from spec_slam.types.stills import Stills

_CHUNK_READINGS = 500_000
_LEAST_SPREAD, _LEAST_CHANGE = 0.02, 0.004
_FOR_THE_NETWORK, _FOR_NINE = 6, 12  # images
_BRIGHTEST_ALBEDO, _REALIGNMENTS = 0.6, 3


@dataclass(frozen=True)
class Surface:
    """A row for each pixel of the mask."""

    normals: Array
    albedo: Array
    finishes: Array
    method: str
    ambiguity: str = ""
    lights: Array | None = None
    """If they were estimated: direction times strength."""


def solve(stills: Stills, single_lights: bool = False) -> Surface:
    """`single_lights` says that each image has one light, though which is unknown."""
    count, lights, values = len(stills.images), stills.lights, np.ascontiguousarray(stills.images[:, stills.mask].T)
    if lights is not None and count == 1:
        return _from_one_image(stills, lights[0])
    if count < (least := 4 if lights is None else 3):
        raise InputError(
            f"got {count} differently lit images; expected at least {least}, or one with its light's direction"
        )
    check_still(stills.images)
    if lights is not None:
        if (spreads := np.linalg.svd(lights, compute_uv=False))[2] < _LEAST_SPREAD * spreads[0]:
            raise InputError("the lights all lie in one plane, which leaves normals undecided; add one outside it")
        return Surface(*_under(values, lights), "known lights")
    spreads = np.linalg.svd(values[:: len(values) // 4000 + 1], compute_uv=False)
    if spreads[2] < max(_LEAST_CHANGE * spreads[0], 1.3 * spreads[-1] * (count > 4)):
        raise InputError("the light hardly changes, or moves only in one plane; light the scene from more sides")
    return _from_unknown_lights(stills, values) if single_lights else _from_any_lighting(stills, values)


def _under(values: Array, lights: Array) -> tuple[Array, Array, Array]:
    """Normals, albedo and finishes. A light's length is its strength."""
    directions, strengths = unit(lights).astype(np.float32), np.linalg.norm(lights, axis=1).astype(np.float32)

    def normals_of(chunk: Array) -> Array:
        normals = unit(scaled_normals(chunk / strengths, directions))
        for _ in range(2 * (len(lights) >= _FOR_THE_NETWORK)):
            normals = refined(chunk / strengths, directions, normals)
        return normals

    def material_of(chunk: Array, normals: Array) -> tuple[Array, Array]:
        material = fit_material(chunk, normals, lights, roughness)
        return material.albedo, finishes(material, normals, lights) * (len(lights) >= _FOR_THE_NETWORK)

    chunks, some = np.array_split(values, values.size // _CHUNK_READINGS + 1), np.s_[:: len(values) // 2000 + 1]
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
        parts = list(pool.map(normals_of, chunks))
        roughness = fit_material(values[some], np.vstack(parts)[some], lights).roughness
        albedo, classes = map(np.concatenate, zip(*pool.map(material_of, chunks, parts), strict=True))
    return np.vstack(parts), albedo, classes


def _from_unknown_lights(stills: Stills, values: Array) -> Surface:
    mask, field = stills.mask, np.zeros((*stills.mask.shape, 3))
    lights, explained = estimate_lights(values, mask, _rough_normals(stills)[mask])
    field[mask], albedo, _ = _under(values, lights)
    albedo = np.minimum(_BRIGHTEST_ALBEDO * albedo / np.quantile(albedo, 0.95), 1)
    direct = np.maximum(values - albedo[:, None] * bounced(values, field, heights_px(field, mask), mask), 0)
    lights = relit(direct, lights, 6)
    ambiguities = [] if stills.depth_m is not None else ["the surface is taken to bulge towards the camera, not away"]
    if explained <= SURE_HIGHLIGHTS:
        ambiguities.append("highlights are few, so its depth and tilt are a guess (a bas-relief)")
    return Surface(*_under(values, lights), "unknown single lights", "; ".join(ambiguities), lights)


def by_harmonics(stills: Stills, order: int) -> Array:
    """Albedo times normal. The sensor's own normals are blurred, so those of the fused depth take their place."""
    method, mask = {4: four_harmonics, 9: nine_harmonics}[order], stills.mask
    values, field = stills.images[:, mask].T.astype(float), np.zeros((*mask.shape, 3))
    scaled = method(values, _rough_normals(stills)[mask])
    depth_m, camera = stills.depth_m, stills.camera
    if depth_m is None or camera is None:
        return scaled

    def fused_normals(normals: Array) -> Array:
        """The part of the normals that is not integrable is error, and fusing removes it."""
        field[mask] = normals
        return normals_of_depth(fused_depth_m(field, mask, depth_m, camera) * mask, camera, 0.3)[mask]

    normals = unit(scaled)
    for _ in range(_REALIGNMENTS):
        normals = straightened(unit(scaled), fused_normals(normals))
    normals = unit(3 * fused_normals(normals) + normals)
    return normals * albedo_of(values, normals)[:, None]


def _from_any_lighting(stills: Stills, values: Array) -> Surface:
    scaled = by_harmonics(stills, order := 9 if values.shape[1] >= _FOR_NINE else 4)
    ambiguity = (
        "without depth, the overall tilt and depth are a guess from the outline" if stills.depth_m is None else ""
    )
    unknown = np.full(len(values), UNKNOWN, np.uint8)
    return Surface(
        unit(scaled), np.linalg.norm(scaled, axis=1), unknown, f"general lighting, {order} harmonics", ambiguity
    )


def _from_one_image(stills: Stills, light: Array) -> Surface:
    rough = None if stills.depth_m is None else _rough_normals(stills)
    normals, material = shape_from_shading(stills.images[0], stills.mask, light, rough)
    normals, ambiguity = normals[stills.mask], "one image: the surface is taken to be smooth and of one material"
    classes = finishes(material, normals, light[None])
    return Surface(
        normals,
        np.full(len(normals), material.albedo[0]),
        np.full_like(classes, classes.max()),
        "shading and shadow",
        ambiguity,
    )


def _rough_normals(stills: Stills) -> Array:
    if stills.depth_m is None or stills.camera is None:
        return normals_of_heights(inflated_px(stills.mask))
    normals = normals_of_depth(stills.depth_m * stills.mask, stills.camera, max(stills.mask.shape) / 80)
    if normals[stills.mask].any(1).mean() < 0.05:
        raise InputError("the depth image has next to no readings on the object; leave it out")
    return normals
