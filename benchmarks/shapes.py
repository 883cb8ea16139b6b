"""Shape completion on meshes that were not trained on: python benchmarks/shapes.py FOLDER... (one for each category)

Each mesh is made of steel, stood in a room, and seen three times from one side, with true masks and poses.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np

from floors import empty_room, snapshot_of
from showroom import chamfer, detected, looking_at, outer_points, photograph, standing
from spec_slam.geometry.poses import transform
from spec_slam.mappers.objects.outline import outline_of
from spec_slam.mappers.objects.prior import load_priors
from spec_slam.mappers.objects.shape.evidence import Evidence
from spec_slam.mappers.objects.shape.fitting import Fitter
from spec_slam.mappers.objects.shape.surfaces import shape_mesh
from spec_slam.mappers.objects.sighting import Readings, sight
from spec_slam.simulation.intersect import WALLS
from spec_slam.training.shapes.meshes import mesh_files, read_meshes
from spec_slam.types.mesh import Mesh, group_means

TRIALS, REFLECTANCE, ARC_RAD = 24, 0.6, 0.5


def trials(folder, prior):
    """The true mesh and what was seen of it."""
    meshes, rng = read_meshes(mesh_files(folder), "y"), np.random.default_rng(0)
    for trial in range(TRIALS):
        mesh, scene = meshes[trial % len(meshes)], empty_room(trial % 8, glossy=False)
        size_m = np.exp(prior.log_size_m.max() + rng.uniform(-0.15, 0.15))  # since not all are in metres
        mesh = Mesh(mesh.vertices_m * size_m / np.ptp(mesh.vertices_m, axis=0).max(), mesh.faces)
        scene = replace(
            scene,
            room_size_m=scene.room_size_m * max(1, size_m),
            surfaces=scene.surfaces[: WALLS if size_m > 1 else None],
        )
        mesh = standing(mesh, rng.uniform(0, 7))
        centre_m = (mesh.vertices_m.min(0) + mesh.vertices_m.max(0)) / 2
        (bearing_rad, pitch_rad), poses, sightings, clouds_m, shares = rng.uniform([0, 0.25], [7, 0.55]), {}, [], [], []
        for view in (-1, 0, 1):
            poses[view] = pose = looking_at(centre_m, 1.4 * size_m + 0.4, bearing_rad + view * ARC_RAD / 2, pitch_rad)
            frame, (mask,) = photograph(scene, [mesh], pose, rng, REFLECTANCE)
            readings, detection, read = (
                Readings(snapshot_of(frame)),
                detected(folder.name, mask),
                mask & (frame.depth_m > 0),
            )
            sightings.append(sight(view, detection, outline_of(detection, [], readings), readings))
            clouds_m.append(transform(pose, frame.camera.pixel_rays()[read] * frame.depth_m[read, None]))
            shares.append(read.sum() / max(mask.sum(), 1))
        yield mesh, size_m, fused(np.vstack(clouds_m), size_m / 64), np.mean(shares), Evidence.of(sightings, poses)


def fused(points_m, voxel_m):
    """The mean in each voxel."""
    return group_means(np.unique(np.floor(points_m / voxel_m) @ [1e8, 1e4, 1], return_inverse=True)[1], points_m)


def surface(prior, fit, rng, evidence=None):
    mesh = shape_mesh(prior, fit, evidence)
    return transform(fit.T_map_object, outer_points(mesh, rng))


def measure(prior, cases):
    """The mean shape is fitted in the same way, with its own pose and three sides, and a code that has no effect."""
    entry, rng, rows = prior.entry.copy(), np.random.default_rng(0), []
    entry[-1 - prior.typical_codes.shape[1] : -1] = 0
    mean_shape = replace(prior, entry=entry, typical_codes=prior.typical_codes[:1])
    for mesh, size_m, depth_points_m, read, evidence in cases:
        if len(evidence.points_m) < 20:
            continue
        began_s, fit = time.process_time(), Fitter(prior, evidence).fit()
        seconds, truth_m = time.process_time() - began_s, outer_points(mesh, rng)
        ours_m, mean_m = (
            surface(prior, fit, rng, evidence),
            surface(mean_shape, Fitter(mean_shape, evidence).fit(), rng),
        )
        distances = np.array(
            [chamfer(points_m / size_m, truth_m / size_m) for points_m in (ours_m, depth_points_m, mean_m)]
        )
        offset = np.linalg.norm(ours_m.min(0) + ours_m.max(0) - truth_m.min(0) - truth_m.max(0)) / 2 / size_m
        rows.append([*100 * distances[:, 0], *1e4 * distances[:, 1], 100 * offset, 100 * read, seconds])
    return np.array(rows)


if __name__ == "__main__":
    print(
        "Means. Chamfer distance is in % of the longest side, then squared; each for the fit, depth and the mean shape."
    )
    print("category  trials      linear             squared       position %, within 5 %   read %   seconds, longest")
    for folder in map(Path, sys.argv[1:]):
        prior = load_priors("")[folder.name]
        rows = measure(prior, trials(folder, prior))
        means = " ".join(f"{value:6.2f}" for value in rows.mean(0)[:7])
        print(
            f"{folder.name:10} {len(rows):3} {means} {(rows[:, 6] < 5).mean():8.0%} {rows[:, 7].mean():12.0f}", end=""
        )
        print(f"{rows[:, 8].mean():12.2f} {rows[:, 8].max():5.2f}", flush=True)
