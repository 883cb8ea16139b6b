"""Glossy against matte: python benchmarks/finishes.py RESULTS FOLDER [RESULTS FOLDER...]

RESULTS is of `spec-slam run FOLDER --dense`, and FOLDER has each pixel's true specular share in `specular/`.
"""

import sys
from itertools import islice
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import cv2
import numpy as np

import spec_slam
from spec_slam.geometry.poses import invert, transform
from spec_slam.types.materials import MATTE, UNKNOWN
from writers import read_trajectory, read_vertices

SHINES, MATTE_BELOW = 0.1, 0.02


def true_shares(points_m, results, folder):
    """The mean, over the frames that show each."""
    totals, counts = np.zeros((2, len(points_m)))
    frames = zip(
        spec_slam.open_recording(folder).frames(), read_trajectory(results / "trajectory.txt").poses, strict=True
    )
    for (frame, pose), file in islice(zip(frames, sorted((folder / "specular").iterdir()), strict=True), 0, None, 5):
        points = transform(invert(pose), points_m)
        rows = np.flatnonzero(frame.camera.contains(pixels := frame.camera.project(points)))
        u, v = pixels[rows].round().astype(int).T
        shown = np.abs(frame.depth_m[v, u] / points[rows, 2] - 1) < 0.03
        totals[rows[shown]] += cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)[v, u][shown] / 255
        counts[rows[shown]] += 1
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


tally = np.zeros((2, 3))
for results, folder in zip(map(Path, sys.argv[1::2]), map(Path, sys.argv[2::2]), strict=True):
    vertices = read_vertices(results / "mesh.ply")[::10]
    shares = true_shares(np.column_stack([vertices[axis] for axis in "xyz"]), results, folder)
    said = vertices["finish"] == UNKNOWN, vertices["finish"] == MATTE, vertices["finish"] > MATTE
    counts = np.array([[(truly & each).sum() for each in said] for truly in (shares < MATTE_BELOW, shares > SHINES)])
    tally += counts
    print(
        f"{folder.name}: called unknown, matte and shiny: {counts[0]} of the matte vertices, {counts[1]} of the shiny"
    )
print(f"balanced accuracy {np.mean(tally[:, 1:].diagonal() / tally[:, 1:].sum(1)):.1%} of those that have a finish")
print(f"{np.mean(tally[:, 1:].diagonal() / tally.sum(1)):.1%} if unknown counts as wrong")
