import json

import numpy as np
import open3d
import pytest
import trimesh

from commands import spec_slam
from showroom import centre_of, detections, furnished_film
from spec_slam import Config, Slam
from spec_slam.geometry.poses import invert, transform
from spec_slam.mappers.objects.prior import load_priors

OBJECTS = Config().updated({"objects.enabled": True})


def test_a_run_writes_its_objects_and_its_map_keeps_them(tmp_path):
    film, meshes, masks = furnished_film()

    def detect(rgb):
        likeness = [np.abs(rgb[::2, ::2] - frame.image.astype(int)).mean() for frame in film.frames]
        return [
            each._replace(category=each.category.replace("crate", "../<b>"))
            for each in detections(masks[np.argmin(likeness)])
        ]

    with Slam(OBJECTS, tmp_path / "a", detect) as slam:
        for frame in film.frames:
            slam.track(frame)
        T_map_world = slam.finish().trajectory.poses[0] @ invert(film.truth.poses[0])
    listed = json.loads((tmp_path / "a/objects.json").read_text())
    assert sorted(each["category"] for each in listed) == ["../<b>", "chair", "table"]
    for each in listed:
        assert list(each) == ["id", "category", "pose", "size", "confidence", "mesh"]
        centre_m = transform(T_map_world, centre_of(meshes.get(each["category"], meshes["crate"])))
        assert each["pose"][:3] == pytest.approx(centre_m, abs=0.12)
        assert open3d.io.read_triangle_mesh(tmp_path / "a" / each["mesh"]).get_center() == pytest.approx(
            centre_m, abs=0.3
        )
    assert "<b>" not in (tmp_path / "a/report.html").read_text()
    spec_slam("export", tmp_path / "a/map.db", "--out", tmp_path / "b", "--objects")
    assert json.loads((tmp_path / "b/objects.json").read_text()) == listed


def test_without_the_detectors_weights_tracking_goes_on(folder, tmp_path):
    done = spec_slam(
        "run", folder, "--out", tmp_path, "--max-frames", 9, "--objects", "--set", f"objects.detector={tmp_path}"
    )
    assert "going on without objects" in done.stderr
    assert "Tracked 9 of 9" in done.stdout
    assert json.loads((tmp_path / "objects.json").read_text()) == []


def test_a_detector_that_fails_costs_only_the_objects(walk, tmp_path, caplog):
    with Slam(OBJECTS, tmp_path, lambda _: 1 / 0) as slam:
        for frame in walk.frames[:5]:
            slam.track(frame)
        assert len(slam.finish().trajectory) == 5
    assert "ZeroDivisionError" in caplog.text


def test_a_category_is_learnt_from_open_meshes_in_any_format(tmp_path):
    (folder := tmp_path / "Cone").mkdir()
    for number, suffix in enumerate(("obj", "ply", "glb")):
        cone = trimesh.creation.cone(0.2 + 0.02 * number, 0.6)
        cone.update_faces(cone.face_normals[:, 2] > -0.9)
        cone.export(folder / f"{number}.{suffix}")
    (folder / "broken.ply").write_text("ply")
    command = "train", "shapes", folder, "--out", tmp_path / "out", "--up", "z", "--shapes", 6, "--steps", 150
    assert "skipped" in spec_slam(*command).stderr
    prior = load_priors(str(tmp_path / "out"))["cone"]
    assert (prior.symmetry, np.exp(prior.log_size_m[2])) == (0, pytest.approx(0.6, abs=0.01))
    inside, outside = prior.distances(np.array([[0, 0, -0.4], [0.8, 0, 0.7]]), prior.typical_codes[0])
    assert inside < -0.1 < 0.1 < outside
    assert "has no meshes" in spec_slam("train", "shapes", tmp_path / "none", "--out", tmp_path / "x", status=1).stderr
