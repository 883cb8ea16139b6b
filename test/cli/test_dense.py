from dataclasses import replace

import numpy as np
import open3d

from commands import spec_slam
from floors import DENSE
from scenes import Run
from spec_slam.types.grid import FREE, OCCUPIED, UNKNOWN
from writers import read_grid, read_trajectory, read_vertices


def test_a_dense_run_is_rebuilt_from_its_map(folder, tmp_path):
    spec_slam("run", folder, "--out", tmp_path / "a", "--dense", "--max-frames", 30)
    assert set(read_vertices(tmp_path / "a/mesh.ply").dtype.names) >= {"finish", "confidence"}
    mesh, grid = open3d.io.read_triangle_mesh(tmp_path / "a/mesh.ply"), read_grid(tmp_path / "a/grid.yaml")
    assert len(mesh.triangles) > 10_000
    assert np.asarray(mesh.vertex_colors).std() > 0.05
    assert set(np.unique(grid.cells)) == {UNKNOWN, FREE, OCCUPIED}
    vertices_m = np.asarray(mesh.vertices)
    waist_high = np.abs(vertices_m[:, 2] - vertices_m[:, 2].min() - 0.7) < 0.2
    assert (grid.at(vertices_m[waist_high]) == FREE).mean() < 0.05
    assert (grid.at(read_trajectory(tmp_path / "a/trajectory.txt").poses[:, :3, 3]) != OCCUPIED).all()
    spec_slam("export", tmp_path / "a/map.db", "--out", tmp_path / "b")
    spec_slam("run", folder, "--out", tmp_path / "c", "--dense", "--map", tmp_path / "a/map.db", "--localize")
    for other in "bc":
        assert (tmp_path / other / "grid.pgm").read_bytes() == (tmp_path / "a/grid.pgm").read_bytes()


def test_what_cannot_give_a_mesh_is_refused(folder, tmp_path):
    assert (
        "single camera" in spec_slam("run", folder, "--out", tmp_path, "--dense", "--sensor", "mono", status=1).stderr
    )
    spec_slam("run", folder, "--out", tmp_path, "--max-frames", 3)
    assert "no snapshots" in spec_slam("export", tmp_path / "map.db", "--out", tmp_path, status=1).stderr


def test_a_map_without_snapshots_gives_an_empty_mesh_and_says_why(folder, tmp_path):
    spec_slam("run", folder, "--out", tmp_path / "a", "--max-frames", 30)
    done = spec_slam("run", folder, "--out", tmp_path / "b", "--dense", "--map", tmp_path / "a/map.db", "--localize")
    assert "without snapshots" in done.stderr
    assert (read_grid(tmp_path / "b/grid.yaml").cells == UNKNOWN).all()


def test_snapshots_level_off_on_repeated_walks_and_are_renewed(walk):
    there_and_back, run, kept = walk.frames[:30] + walk.frames[28:0:-1], Run(config=DENSE), []
    for lap in range(8):
        for step, frame in enumerate(there_and_back):
            run.feed([replace(frame, stamp_ns=(1 + 58 * lap + step) * 66_000_000, image=frame.image ^ lap)])
        kept.append(set(run.backend.map.pictures))
    world = run.backend.map
    assert len(world.pictures) == len(world.snapshots) <= 3 * len(world.keyframes)
    assert len(kept[-1]) <= len(kept[-3]) + 2
    assert kept[-1] - kept[-2]
