"""Looks for the room's reflection in an opening.

Marks that the map knows are flipped about the opening's plane and projected into each view through it. A mirror shows
them nearly in full, a pane by Fresnel's share, and a door not at all.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.reflectors.openings import Opening
from spec_slam.types.snapshot import Snapshot

MARK = np.dtype([("position_m", "f4", 3), ("sight", "f4", 3), ("size_m", "f4"), ("response", "f4")])
SAMPLE = np.dtype([(name, "f4") for name in ("along_m", "sight_cosine", "cosine", "expected", "seen", "clutter")])
"""The angles are between the mark's two sights, and of incidence. Clutter is the response beside the image."""
OFFSETS_M = np.linspace(-0.08, 0.08, 9)
"""By which the plane is tried further out."""

_SCALES_PX = np.array([0.8, 1.35, 2.3, 3.9, 6.6])
_MOST_MARKS, _LEAST_RESPONSE = 80, 0.008  # at each scale; of white
_LOWEST_M, _HIGHEST_M = 0.15, 2.2  # of a ray where it crosses the opening
_SAME_SIGHT_COSINE = np.cos(0.6)
_SAME_MARK_M = 0.06
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


class View(NamedTuple):
    snapshot: Snapshot
    inverse_depth_per_m: Array
    grey: Array
    responses: Array
    """To upright lines and edges, at each scale. Level ones would fit any plane, and so prove nothing."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "View":
        light = cv2.LUT(grey := cv2.cvtColor(snapshot.rgb(), cv2.COLOR_RGB2GRAY), _LINEAR)
        smooth = [cv2.GaussianBlur(light, (0, 0), scale_px) for scale_px in _SCALES_PX]
        responses = [
            cv2.Sobel(each, -1, 2, 0, ksize=1, scale=px**2) for each, px in zip(smooth, _SCALES_PX, strict=True)
        ]
        return cls(snapshot, snapshot.dense_inverse_depth_per_m(), grey, np.array(responses))

    def marks(self, down: Array, camera_height_m: float) -> Array:
        """The strongest responses above the floor, in the camera frame."""
        inverse, found = self.inverse_depth_per_m, []
        for response, scale_px in zip(self.responses[2:], _SCALES_PX[2:], strict=True):
            strength, window = (
                np.abs(response),
                np.ones((2 * round(2 * scale_px) + 1, 2 * round(scale_px) + 1), np.uint8),
            )
            # Beside a nearer thing, the response is that thing's.
            is_own = inverse > 0.9 * cv2.dilate(inverse, window)
            rows, columns = np.nonzero(
                (strength == cv2.dilate(strength, window)) & (strength > _LEAST_RESPONSE) & is_own
            )
            marks = np.zeros(len(rows), MARK)
            marks["position_m"] = self.snapshot.rays()[rows, columns] / inverse[rows, columns, None]
            marks["size_m"] = scale_px * marks["position_m"][:, 2] / self.snapshot.camera.fx
            marks["response"] = response[rows, columns]
            marks = marks[camera_height_m - marks["position_m"] @ down > _LOWEST_M]
            found.append(marks[np.argsort(-np.abs(marks["response"]))[:_MOST_MARKS]])
        return np.concatenate(found)


def placed(marks: Array, T_map_camera: Array) -> Array:
    moved, points_m = marks.copy(), marks["position_m"]
    moved["position_m"] = transform(T_map_camera, points_m.astype(float))
    moved["sight"] = points_m / np.linalg.norm(points_m, axis=1, keepdims=True) @ T_map_camera[:3, :3].T
    return moved


def confirmed(marks: list[Array]) -> Array:
    """Those that another snapshot has in the same place. A passer-by's, a glint's and a false depth's are not."""
    sources, joined = np.repeat(np.arange(len(marks)), [len(each) for each in marks]), np.concatenate(marks)
    keys = np.column_stack([joined["position_m"], np.sign(joined["response"])])
    first, second = KDTree(keys).query_pairs(_SAME_MARK_M, output_type="ndarray").T
    apart = np.abs(sources[first] - sources[second]) > 1
    return joined[np.union1d(first[apart], second[apart])]


def flipped(marks: Array, opening: Opening, solid_m: Array) -> Array:
    """The mirror images of those that no wall hides from the opening."""
    images, out = marks[opening.faces(marks["position_m"], solid_m)], np.append(opening.axes[1], 0)
    images["position_m"] = opening.flipped(images["position_m"])
    images["sight"] -= 2 * np.outer(images["sight"] @ out, out)
    return images


def sample(view: View, T_map_camera: Array, floor_m: float, opening: Opening, images: Array) -> Array:
    """Of SAMPLE: a row for each of OFFSETS_M, and a column for each image that this view should show."""
    camera, out = view.snapshot.camera, opening.axes[1]
    origin_m, T_camera_map = T_map_camera[:3, 3], invert(T_map_camera)
    rays_m = images["position_m"] - origin_m
    along_m, share = opening.crossing(origin_m, rays_m)
    heights_m = origin_m[2] + share * rays_m[:, 2] - floor_m
    rows = np.flatnonzero(
        (along_m > 0) & (along_m < opening.length_m) & (heights_m > _LOWEST_M) & (heights_m < _HIGHEST_M)
    )
    points = rays_m[rows] @ T_camera_map[:3, :3].T
    pixels, sights = camera.project(points), rays_m[rows] / np.linalg.norm(rays_m[rows], axis=1, keepdims=True)
    scales_px = images["size_m"][rows] * camera.fx / points[:, 2]
    kept = camera.contains(pixels, 6) & (scales_px > 0.8 * _SCALES_PX[0]) & (scales_px < 1.3 * _SCALES_PX[-1])
    sight_cosines = (sights * images["sight"][rows]).sum(1)
    kept &= sight_cosines > _SAME_SIGHT_COSINE
    x, y = pixels[kept].round().astype(int).T
    kept[kept] = view.inverse_depth_per_m[y, x] * (share[rows] * points[:, 2])[kept] < 1.05
    rows, points = rows[kept], points[kept]
    levels = np.abs(np.log(scales_px[kept, None] / _SCALES_PX)).argmin(1)

    found = np.zeros((len(OFFSETS_M), len(rows)), SAMPLE)
    found["along_m"], found["sight_cosine"], found["expected"] = (
        along_m[rows],
        sight_cosines[kept],
        images["response"][rows],
    )
    found["cosine"] = -sights[kept, :2] @ out
    moved = points + 2 * OFFSETS_M[:, None, None] * (T_camera_map[:3, :2] @ out)
    x, y = camera.project(moved.reshape(-1, 3)).T.reshape(2, *found.shape)
    beside_px = _SCALES_PX[levels] * np.array([0, -6, -4, 4, 6])[:, None, None]
    columns, lines = (
        (x + beside_px).round().astype(int).clip(0, camera.width - 1),
        y.round().astype(int).clip(0, camera.height - 1),
    )
    responses = view.responses[levels, lines, columns]
    found["seen"], found["clutter"] = responses[0], np.sqrt((responses[1:] ** 2).mean(0))
    return found
