from dataclasses import replace

import cv2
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


def test_what_is_painted_on_the_grid_is_kept_through_later_mapping(folder, tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    spec_slam("run", folder, "--out", first, "--dense", "--set", "dense.mesh=false", "--max-frames", 30)
    edit, grid = ("edit", first / "map.db", first / "grid.yaml"), read_grid(first / "grid.yaml")
    assert "nothing has been painted" in spec_slam(*edit, status=1).stderr
    picture, rng = cv2.imread(str(first / "grid.pgm")), np.random.default_rng(0)
    cv2.imwrite(str(tmp_path / "small.png"), picture[1:])
    assert "without cropping" in spec_slam(*edit, "--painted", tmp_path / "small.png", status=1).stderr
    paint = rng.integers(0, 4, (len(picture) // 5 + 1, picture.shape[1] // 7 + 1)).repeat(5, 0).repeat(7, 1)
    paint = paint[: len(picture), : picture.shape[1]]
    for number, bgr in enumerate([(0, 0, 0), (40, 40, 230), (255, 255, 255)], 1):
        picture[paint == number] = bgr
    cv2.imwrite(str(tmp_path / "painted.png"), picture)
    assert "keep-out" in spec_slam(*edit, "--painted", tmp_path / "painted.png").stdout

    spec_slam("run", folder, "--out", second, "--dense", "--set", "dense.mesh=false", "--map", first / "map.db")
    rows, columns = np.indices(paint.shape).reshape(2, -1)
    later = read_grid(second / "grid.yaml").at(
        grid.origin_m[:2] + grid.cell_m * (np.column_stack([columns, rows]) + 0.5)
    )
    paint, earlier = paint[::-1].ravel(), grid.cells.ravel()
    assert (later[np.isin(paint, (1, 2)) & (earlier != OCCUPIED)] == OCCUPIED).mean() > 0.99
    assert (later[(paint == 3) & (earlier != FREE)] == FREE).mean() > 0.99
    assert (later[(paint == 0) & (earlier == FREE)] == FREE).mean() > 0.95
