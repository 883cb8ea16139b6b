import json
from dataclasses import replace

import cv2
import pytest

import spec_slam as api
from commands import spec_slam
from scenes import Run
from spec_slam.backend.map.map_file import read_map
from writers import read_trajectory, write_bag, write_folder


@pytest.fixture(scope="module")
def results(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "my results"
    assert "Tracked 60 of 60" in spec_slam("run", folder, "--out", out).stdout
    return out


def test_a_run_writes_true_poses_and_its_settings(walk, results):
    assert read_trajectory(results / "trajectory.txt").error_m(walk.truth) < 0.007
    assert read_trajectory(results / "odometry.txt").error_m(walk.truth) < 0.01
    assert json.loads((results / "summary.json").read_text())["tracked"] == 60
    assert api.Config.load(results / "config.yaml") == api.Config()


def test_python_gives_exactly_the_same_trajectory(folder, results, tmp_path):
    with api.Slam(out=tmp_path) as slam:
        for frame in api.open_recording(folder).frames():
            assert slam.track(frame).state is api.State.TRACKING
        slam.finish()
    for name in ("trajectory.txt", "odometry.txt"):
        assert (tmp_path / name).read_text() == (results / name).read_text()


def test_a_back_end_in_this_process_gives_the_same_trajectory(folder, results):
    trajectory = Run(api.open_recording(folder).frames()).trajectory()
    assert trajectory.poses == pytest.approx(read_trajectory(results / "trajectory.txt").poses, abs=1e-6)


def test_a_bag_gives_the_same_path_and_earlier_results_are_kept(walk, results, tmp_path):
    (tmp_path / "trajectory.txt").write_text("mine")
    spec_slam("run", write_bag(tmp_path / "bag", walk.frames, "sqlite3"), "--out", tmp_path, "--max-frames", 40)
    trajectory = read_trajectory(tmp_path / "trajectory.txt")
    assert len(trajectory) == 40
    assert trajectory.error_m(read_trajectory(results / "trajectory.txt")) < 0.007
    assert (tmp_path / "earlier_1/trajectory.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{tmp}/nowhere"], "No such file"),
        (["{tmp}"], "is not a recording"),
        (["{folder}", "--config", "{tmp}/none.yaml"], "cannot read"),
        (["{folder}", "--set", "mask.recrod=false"], "the nearest is 'mask.record'"),
        (["{folder}", "--set", "mask.weights=none.onnx"], "does not exist"),
        (["{folder}", "--out", "{folder}/rgb.txt/out"], "cannot write"),
    ],
)
def test_bad_input_gets_one_line(folder, tmp_path, arguments, message):
    arguments = [argument.format(folder=folder, tmp=tmp_path) for argument in arguments]
    (line,) = spec_slam("run", "--out", tmp_path / "out", *arguments, status=1).stderr.splitlines()
    assert message in line


def test_a_recording_with_nothing_to_track_fails(walk, tmp_path):
    dark = write_folder(tmp_path / "dark", [replace(frame, image=0 * frame.image) for frame in walk.frames[:3]])
    assert "none of the 3 frames" in spec_slam("run", dark, "--out", tmp_path / "out", status=1).stderr


def test_the_mask_command_writes_8_bits_at_the_size_of_the_image(folder, tmp_path):
    spec_slam("mask", folder / "rgb/0.png", "--out", tmp_path / "mask.png")
    mask = cv2.imread(str(tmp_path / "mask.png"), cv2.IMREAD_UNCHANGED)
    assert (mask.shape, mask.dtype) == ((240, 320), "uint8")
    assert (
        "the image itself" in spec_slam("mask", tmp_path / "mask.png", "--out", tmp_path / "mask.png", status=1).stderr
    )


def test_the_demo_prints_its_true_error_and_finds_the_reflectors(tmp_path):
    printed = spec_slam("demo", "--out", tmp_path).stdout
    error_cm = 100 * read_trajectory(tmp_path / "trajectory.txt").error_m(read_trajectory(tmp_path / "demo_truth.txt"))
    assert f"Error: {error_cm:.2f} cm" in printed
    assert error_cm < 2.0
    assert "Panes found: 4. Mirrors found: 1." in printed
    assert len(read_map(tmp_path / "map.db").reflectors) >= 5


def test_stopping_before_a_single_camera_has_started_is_no_error(folder, tmp_path):
    assert "had not begun" in spec_slam("run", folder, "--out", tmp_path, "--sensor", "mono", "--max-frames", 2).stdout
