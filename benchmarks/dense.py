"""The dense map: python benchmarks/dense.py floor RESULTS GLOSSY_FOLDER MATTE_TWIN | hall [SIDE_M]"""

import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np
import open3d
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import scenes
import spec_slam
from floors import DENSE
from spec_slam.geometry.poses import T_BODY_OPTICAL, fit_rigid, make_pose, transform
from spec_slam.io.recording import read_ahead
from spec_slam.simulation.recording import SimulatedRecording
from spec_slam.types.grid import FREE, OCCUPIED
from writers import read_grid, read_trajectory

CELL_M = 0.05


def floor(results, folder, twin):
    """For a scene whose floor is at z = 0. The matte twin's depth says which of it was in view, in any frame."""
    results = Path(results)
    truth, ours = read_trajectory(Path(folder) / "groundtruth.txt"), read_trajectory(results / "trajectory.txt")
    T_world_map = fit_rigid(ours.poses[:, :3, 3], truth.poses[:, :3, 3])
    vertices_m = transform(T_world_map, np.asarray(open3d.io.read_triangle_mesh(results / "mesh.ply").vertices))
    seen = set()
    for pose, frame in zip(truth.poses, spec_slam.open_recording(twin).frames(), strict=True):
        rays, depth_m = frame.camera.pixel_rays()[:, ::2] @ pose[:3, :3].T, frame.depth_m[:, ::2]
        reach_m = -pose[2, 3] / rays[..., 2]
        on_floor = (reach_m > 0) & (np.abs(depth_m - reach_m) < 0.012 * reach_m**2 + 0.01)
        on_floor &= np.roll(on_floor, 6, axis=0)  # or the foot of a wall would count
        cells = np.floor((pose[:2, 3] + rays[on_floor, :2] * reach_m[on_floor, None]) / CELL_M)
        seen.update(np.unique(cells @ [1, 1j]).tolist())
    centres_m = CELL_M * np.array([(cell.real + 0.5, cell.imag + 0.5, 0) for cell in seen])
    meshed, grid = KDTree(vertices_m).query(centres_m)[0] < CELL_M, read_grid(results / "grid.yaml")
    free = grid.at(transform(np.linalg.inv(T_world_map), centres_m)) == FREE
    print(f"{(vertices_m[:, 2] < -0.1).mean():.3%} of {len(vertices_m)} vertices are over 10 cm below the floor")
    print(f"of {len(seen) * CELL_M**2:.1f} m2 of floor seen, {meshed.mean():.1%} is meshed and {free.mean():.1%} free")
    print(f"{(grid.at(ours.poses[:, :3, 3]) == OCCUPIED).sum()} of {len(ours)} poses are on an occupied cell")


def hall(side_m="20"):
    """A robot sweeps a furnished square hall, through the whole pipeline."""
    side_m, scene = float(side_m), scenes.hall(float(side_m), period_m=3.3)
    path = Spiral(side_m / 2 - 1.5)
    recording = SimulatedRecording(scene, path, int(5 * path.duration_s), 5.0, scenes.CAMERA)
    with tempfile.TemporaryDirectory() as out, spec_slam.Slam(DENSE, out) as slam:
        for frame in read_ahead(recording.frames()):
            slam.track(frame)
        began_s = time.monotonic()
        results = slam.finish()
        print(f"finished in {time.monotonic() - began_s:.0f} s")
        print(f"error {100 * results.trajectory.error_m(recording.truth()):.1f} cm")
        print({path.name: path.stat().st_size // 10**6 for path in Path(out).iterdir()}, "MB")
    grid = results.model.grid
    print(
        f"{len(results.contents.snapshots.poses)} snapshots; {(grid.cells == FREE).sum() * grid.cell_m**2:.0f} m2 free"
    )
    peaks = (resource.getrusage(who).ru_maxrss // 1000 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print("peak memory: {} MB in the tracker and mapper, {} MB in the back end".format(*peaks))


@dataclass
class Spiral:
    """Outwards at 1 m/s, with 2.5 m between turns."""

    radius_m: float
    seed: int = 0
    widening_m = 2.5 / (2 * np.pi)

    @property
    def duration_s(self):
        return (self.radius_m**2 - 4) / (2 * self.widening_m)

    def pose(self, time_s):
        radius_m = np.sqrt(4 + 2 * self.widening_m * time_s)
        bearing = radius_m / self.widening_m
        turn = Rotation.from_euler("ZY", [bearing + 1.3, 0.2]).as_matrix()
        return make_pose(turn, [radius_m * np.cos(bearing), radius_m * np.sin(bearing), 1.4]) @ T_BODY_OPTICAL


if __name__ == "__main__":
    {"floor": floor, "hall": hall}[sys.argv[1]](*sys.argv[2:])
