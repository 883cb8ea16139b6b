"""A single camera's footage becomes a survey."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pycolmap
import pytest
from PIL import ExifTags, Image

from commands import spec_slam
from scenes import CAMERA, Run, filmed
from spec_slam import Config, Slam, SpecSlamError, go_back, open_map, open_recording
from spec_slam.backend.graph.self_calibration import changed
from spec_slam.frontend.pose_search import PoseSearch
from spec_slam.geometry.camera import largest_shift_px
from spec_slam.io.calibration import read_calibration
from spec_slam.io.datasets.truth import read_truth
from spec_slam.io.recording import Recording
from spec_slam.mappers.dense.multi_view import inverse_depths
from writers import read_trajectory


def single(film, **changes):
    return [replace(frame, depth_m=None, **changes) for frame in film.frames]


class InMemory(Recording):
    def __init__(self, frames):
        self._frames = frames

    def frames(self):
        return iter(self._frames)


@pytest.fixture(scope="module")
def walk():
    """Two thirds of a lap. A shorter turn would not fix the focal length."""
    return filmed(3, False, 60, rate_hz=7.5)


@pytest.fixture(scope="module")
def survey(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number, frame in enumerate(walk.frames):
        cv2.imwrite(str(folder / f"IMG {number}.PNG"), frame.image[..., ::-1])
    (folder / "._IMG 1.PNG").write_text("what a Mac leaves on a card")
    spec_slam("run", folder, "--out", folder / "out", "--dense")
    return folder / "out"


def test_plain_pictures_give_their_lens_a_path_and_a_mesh(survey, walk):
    assert read_calibration(survey / "calibration.yaml").camera(320, 240).fx == pytest.approx(CAMERA.fx, rel=0.02)
    path = read_trajectory(survey / "trajectory.txt")
    assert len(path) == 60
    assert replace(path, stamps_ns=walk.truth.stamps_ns).error_m(walk.truth, fit_scale=True) < 0.01
    assert (survey / "mesh.ply").stat().st_size > 100_000
    assert not (survey / "grid.yaml").exists()


def test_colmap_reads_the_export_and_finds_it_consistent(survey):
    for _ in range(2):  # the first is set aside
        spec_slam("export", survey / "map.db", "--out", survey / "colmap", "--format", "colmap")
    model = pycolmap.Reconstruction(survey / "colmap/sparse/0")
    model.update_point_3d_errors()
    assert model.num_reg_images() >= len(open_map(survey / "map.db").keyframes)
    assert model.num_points3D() > 500
    assert model.compute_mean_reprojection_error() < 0.4
    for image in model.images.values():
        for file in (f"images/{image.name}", f"masks/{image.name}.png"):
            assert cv2.imread(str(survey / "colmap" / file), 0).shape == (image.camera.height, image.camera.width)


def test_nerfstudios_cameras_look_along_minus_z_at_the_cloud(survey):
    spec_slam("export", survey / "map.db", "--out", survey / "nerf", "--format", "nerfstudio")
    document, saved = json.loads((survey / "nerf/transforms.json").read_text()), open_map(survey / "map.db")
    poses = np.array([frame["transform_matrix"] for frame in document["frames"]])
    assert all(np.abs(poses * [1, -1, -1, 1] - pose).max((1, 2)).min() < 1e-6 for pose in saved.keyframes.T_map_camera)
    assert all(
        (survey / "nerf" / name).exists() for name in (document["ply_file_path"], document["frames"][0]["mask_path"])
    )


def test_an_opened_map_has_edges_that_fit_its_keyframes(survey):
    saved = open_map(survey / "map.db")
    poses = dict(zip(saved.keyframes.id, saved.keyframes.T_map_camera, strict=True))
    assert len(saved.edges) > len(poses) > 5
    assert not saved.is_metric
    assert (saved.landmarks.trust > 0.5).mean() > 0.5
    for edge in saved.edges:
        assert poses[edge.first] @ edge.T_first_second == pytest.approx(poses[edge.second], abs=0.02)


def test_a_map_without_pictures_gives_only_a_cloud(walk, tmp_path):
    Run(walk.frames[:20]).slam.save_map(path := tmp_path / "map.db")
    assert "map.pictures" in spec_slam("export", path, "--out", tmp_path, "--format", "colmap", status=1).stderr
    spec_slam("export", path, "--out", tmp_path, "--format", "ply")
    assert (tmp_path / "points.ply").stat().st_size > 3000


def test_depth_from_colour_alone(walk):
    cache = Run(single(walk), Config().updated({"map.pictures": True})).slam.finish().contents.snapshots
    sensed_m = {frame.stamp_ns: frame.depth_m for frame in walk.frames}
    ratios = np.array([inverse * sensed_m[cache.snapshots[key].stamp_ns] for key, inverse in inverse_depths(cache)])
    assert (ratios > 0).mean() > 0.75
    assert np.abs(ratios[ratios > 0] / np.median(ratios[ratios > 0]) - 1).mean() < 0.06


@pytest.mark.parametrize("change", [(0, 0, 0), (0.08, 0, 0), (0, -0.15, 0)])
def test_a_calibration_is_refined_only_if_the_images_contradict_it(walk, change, caplog):
    given = changed(CAMERA, np.array(change))
    found = Run(single(walk, camera=given)).slam.finish().camera
    assert ("contradict the calibration" in caplog.text) == any(change)
    assert not any(change) or largest_shift_px(CAMERA, found) < 0.75 * largest_shift_px(CAMERA, given)


def test_the_pace_of_the_stamps_does_not_matter(walk):
    slow = [replace(frame, stamp_ns=at * 10**9) for at, frame in enumerate(single(walk)[:50])]
    results = Run(slow).slam.finish()
    assert not results.submaps
    assert len(results.trajectory) > 45


def test_a_break_is_bridged_with_its_scale(walk, monkeypatch, caplog):
    locate = PoseSearch.locate

    def failing(search, prepared, local_map):
        is_broken = prepared.frame.stamp_ns >= walk.frames[30].stamp_ns and "bridged" not in caplog.text
        return None if is_broken else locate(search, prepared, local_map)

    monkeypatch.setattr(PoseSearch, "locate", failing)
    path = Run(single(walk), Config().updated({"backend.close_loops": False})).trajectory()
    assert "bridged" in caplog.text
    assert len(path) > 55
    assert path.error_m(walk.truth, fit_scale=True) < 0.03


def test_frames_before_the_start_are_found_by_going_back(walk):
    frames = single(walk)
    with Slam.in_process(Config()) as slam:
        for at, frame in enumerate(frames):
            slam.track(frame if at >= 10 else replace(frame, image=0 * frame.image))
        go_back(slam, InMemory(frames))
        results = slam.finish()
    assert results.trajectory.stamps_ns.tolist() == walk.truth.stamps_ns.tolist()
    assert results.trajectory.error_m(walk.truth, fit_scale=True) < 0.01
    assert len(results.odometry) <= 50


def test_pictures_are_read_upright_with_their_exif_focal_length(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 6, 26
    for name in ("12.5.jpg", "2.25.jpg"):
        Image.new("RGB", (2000, 1500)).save(tmp_path / name, exif=exif)
    first, second = open_recording(tmp_path).frames()
    assert (first.stamp_ns, second.stamp_ns, first.image.shape) == (2_250_000_000, 12_500_000_000, (831, 624, 3))
    assert first.camera.fx / first.camera.height == pytest.approx(26 / 34.6, rel=0.01)
    Image.new("RGB", (300, 200)).save(tmp_path / "13.0.jpg")
    with pytest.raises(SpecSlamError, match="expected one camera"):
        list(open_recording(tmp_path).frames())
    assert read_truth(tmp_path) is None


def test_a_result_gives_its_frames_mask_without_keeping_the_frame(walk):
    kept, gone = (Run(frames).results for frames in (walk.frames[:12], map(replace, walk.frames[:12])))
    assert kept[1].mask.shape == kept[-1].mask.shape == (240, 320)
    assert gone[1].mask is None
    assert pickle.loads(pickle.dumps(kept[2])).stamp_ns == kept[2].stamp_ns
