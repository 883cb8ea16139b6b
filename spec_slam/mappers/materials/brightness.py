"""How bright the patches of a mesh are in each snapshot, and how each snapshot was exposed."""

import cv2
import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.photometric.reflectance import fresnel
from spec_slam.types.snapshot import Snapshot

_SLIP_PX = 0.5
_SAMPLE = np.dtype(
    [("patch", "i8"), ("log", "f8"), ("variance", "f4"), ("grazing", "f4"), ("network", "f4"), ("bearing", "f4", 3)]
)


def sample_brightness(centres_m: Array, normals: Array, side_m: float, snapshot: Snapshot, pose: Array) -> Array:
    """A row of _LOOK for each patch in plain view."""
    camera, points = snapshot.camera, transform(invert(pose), centres_m)
    pixels = camera.project(points)
    rows = np.flatnonzero(camera.contains(pixels, 3))
    points, (u, v) = points[rows], pixels[rows].round().astype(int).T
    facing = -(normals[rows] @ pose[:3, :3] * points).sum(1) / np.linalg.norm(points, axis=1)
    inverse, grey = snapshot.dense_inverse_depth_per_m(), cv2.cvtColor(snapshot.rgb(), cv2.COLOR_RGB2GRAY)
    slack = 3 * snapshot.noise_per_m + side_m / 2 / points[:, 2] ** 2
    nearest = cv2.dilate(inverse, np.ones((5, 5), np.uint8))[v, u]
    shown = (facing > 0.1) & (np.abs(inverse[v, u] - 1 / points[:, 2]) < slack) & (nearest < 1.1 / points[:, 2] + slack)
    shown &= (grey[v, u] > 12) & (grey[v, u] < 250)
    logs = 2.2 * np.log(cv2.blur(grey.astype(np.float32), (3, 3)) + 2)
    # A matte pattern seems to change too, if the patch is placed a pixel off or seen from further away.
    variances = _SLIP_PX**2 * cv2.blur((logs - cv2.blur(logs, (7, 7))) ** 2, (5, 5))[v, u]
    sample = np.empty(len(rows), _SAMPLE)
    sample["patch"] = rows
    sample["log"] = logs[v, u]
    sample["variance"] = variances
    sample["grazing"] = fresnel(facing, 0.0, 0.0)
    sample["network"] = snapshot.mask()[0][v, u]
    sample["bearing"] = points / np.linalg.norm(points, axis=1, keepdims=True) @ pose[:3, :3].T
    return sample[shown]


def exposures(seen: Array, views: Array) -> Array:
    """Of each snapshot, by least squares that leans more and more on the patches that stay the same."""
    rows, logs, variances, grazing = (seen[name] for name in ("patch", "log", "variance", "grazing"))
    weights, found = 1 / (variances + 0.03**2), np.zeros(views.max(initial=0) + 1)
    for _ in range(4):
        scales = np.sqrt(weights / (1 + (grazing / 0.05) ** 2))
        shared = csr_array((scales**2, (rows, views)))
        totals = np.maximum(shared.sum(1), 1e-12)
        centred = logs - (np.bincount(rows, scales**2 * logs) / totals)[rows]
        normal = diags_array(shared.sum(0) + 1e-3) - shared.T @ diags_array(1 / totals) @ shared
        found = cg(normal, np.bincount(views, scales**2 * centred), found, maxiter=200)[0]
        errors = logs - found[views]
        errors -= (np.bincount(rows, scales**2 * errors) / totals)[rows]
        scatters = np.bincount(rows, errors**2) / np.maximum(np.bincount(rows) - 1, 0.01)
        weights = 1 / (variances + 3 * scatters[rows] + 0.01**2)
    return found
