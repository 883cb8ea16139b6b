"""Lamps, and their glints in an opening. Lamps are mostly beyond a depth camera's range, so they are triangulated."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.camera import Camera, at_unit_depth
from spec_slam.geometry.poses import Array
from spec_slam.mappers.reflectors.openings import Opening

GLINT = np.dtype([("lamp", "i4"), ("along_m", "f4"), ("found", "?"), ("by_chance", "?"), ("is_strong", "?")])
"""A strong lamp is one whose glint has been found in some opening."""
_WHITE, _MOST_BLOBS, _LARGEST_SHARE = 245, 40, 0.01
_LEAST_RISE = 0.05  # beneath the horizon, a bright spot is a lamp's image in the floor
_STEP_RAD, _SAME_RAD = 0.04, 0.012
_LEAST_VIEWS, _LEAST_PARALLAX_RAD, _MOST_ERROR_RAD = 4, 0.02, 0.004
_SAME_LAMP_M, _DECOY_M, _LEAST_GLINTS = 0.5, 0.4, 3


def bright_spots(grey: Array, camera: Camera, down: Array) -> Array:
    """Unit rays to the small, whole, white blobs, in the camera frame."""
    _, _, stats, centres = cv2.connectedComponentsWithStats((grey > _WHITE).view(np.uint8))
    corner, size, area = stats[:, :2], stats[:, 2:4], stats[:, 4]
    is_whole = (corner > 0).all(1) & (corner + size < grey.shape[::-1]).all(1)
    chosen = np.flatnonzero(is_whole & (area > 2) & (area < _LARGEST_SHARE * grey.size))
    rays = at_unit_depth(camera.rays(centres[chosen[np.argsort(-area[chosen])]]))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return rays[rays @ down < -_LEAST_RISE][:_MOST_BLOBS]


def find_lamps(spots: Sequence[Array], poses: Sequence[Array]) -> Array:
    """Follows each spot through the snapshots. Gives pairs: a lamp or its glint, and where it was seen from."""
    ended: list[list[tuple[Array, Array]]] = []
    tracks: list[list[tuple[Array, Array]]] = []
    for rays, pose in zip(spots, poses, strict=True):
        rays, last = rays @ pose[:3, :3].T, np.reshape([track[-1][1] for track in tracks], (-1, 3))
        cosines, following = rays @ last.T, [[(pose[:3, 3], ray)] for ray in rays]
        for at, row in enumerate(cosines if cosines.size else []):
            if row.max() > np.cos(_STEP_RAD) and cosines[:, row.argmax()].argmax() == at:
                following[at], tracks[row.argmax()] = tracks[row.argmax()] + following[at], []
        ended, tracks = ended + [track for track in tracks if len(track) >= _LEAST_VIEWS], following
    found = [(_triangulated(*np.swapaxes(each[-4 * _LEAST_VIEWS :], 0, 1)), each[-1][0]) for each in ended + tracks]
    return np.reshape([pair for pair in found if pair[0] is not None], (-1, 2, 3))


def lamp_images(lamps_m: Array, opening: Opening, solid_m: Array) -> Array:
    """Ceilings are regular, so an image is NaN if a real lamp was seen in its place from behind the opening."""
    images_m = opening.flipped(lamps_m[:, 0])
    behind_m = lamps_m[(lamps_m[:, 1, :2] - opening.start_m) @ opening.axes[1] < 0, 0]
    images_m[~opening.faces(lamps_m[:, 0], solid_m) | (KDTree(behind_m).query(images_m)[0] < _SAME_LAMP_M)] = np.nan
    return images_m


def glinting_lamps(glints: Array) -> Array:
    tried, found, by_chance = (
        np.bincount(glints["lamp"], each) for each in (None, glints["found"], glints["by_chance"])
    )
    return np.flatnonzero((found >= _LEAST_GLINTS) & (2 * found >= tried) & (4 * by_chance < found))


def _triangulated(origins_m: Array, rays: Array) -> Array | None:
    if len(rays) < _LEAST_VIEWS or rays[0] @ rays[-1] > np.cos(_LEAST_PARALLAX_RAD):
        return None
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    point_m = np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, origins_m))
    ranges_m = ((point_m - origins_m) * rays).sum(1)
    errors_m = np.linalg.norm(np.cross(point_m - origins_m, rays), axis=1)
    return point_m if ranges_m.min() > 0.5 and np.median(errors_m / ranges_m) < _MOST_ERROR_RAD else None


def sample_glints(
    spots: Array, camera: Camera, inverse_depth_per_m: Array, T_map_camera: Array, opening: Opening, images_m: Array
) -> Array:
    """Of GLINT, for each lamp's mirror image that this view should show. A decoy beside it tells what chance gives."""
    rays_m, rotation = images_m - T_map_camera[:3, 3], T_map_camera[:3, :3]
    along_m, share = opening.crossing(T_map_camera[:3, 3], rays_m)
    points = rays_m @ rotation
    pixels = camera.project(points)
    rows = np.flatnonzero((along_m > 0) & (along_m < opening.length_m) & camera.contains(pixels, 6))
    x, y = pixels[rows].round().astype(int).T
    nearness = inverse_depth_per_m[y, x] * points[rows, 2]
    glints = np.zeros(len(rows), GLINT)
    glints["lamp"], glints["along_m"] = rows, along_m[rows]
    for name, shift_m in (("found", 0), ("by_chance", _DECOY_M)):
        rays = points[rows] + 2 * shift_m * (opening.axes[1] @ rotation[:2])
        glints[name] = (rays @ spots.T).max(1, initial=0) > np.cos(_SAME_RAD) * np.linalg.norm(rays, axis=1)
    return glints[nearness * share[rows] < 1.05]
