import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenes import with_rig
from spec_slam import Camera, Config, open_recording
from spec_slam.errors import InputError
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import from_twist, invert
from spec_slam.io.calibration import read_calibration
from writers import BagWriter

T_BODY_LEFT = from_twist(np.array([0.1, 0.2, 1.5, 0.02, -0.06, 0.01]))
LENS = "camera_model: pinhole\nintrinsics: [250, 250, 159.5, 119.5]\nresolution: [320, 240]\n"


@pytest.fixture(scope="module")
def frames():
    return with_rig("stereo", 3, has_imu=True).frames


def assert_same_pairs(recording, frames):
    assert recording.sensor == "stereo"
    for read, written in zip(recording.frames(), frames, strict=True):
        assert read.camera.matrix == pytest.approx(written.camera.matrix)
        assert read.right.T_left_right == pytest.approx(written.right.T_left_right, abs=1e-6)
        assert np.abs(read.right.image - written.right.image.mean(2)).mean() < 8


def write_pair(folders, names, frames):
    for side, folder in enumerate(folders):
        folder.mkdir(parents=True)
        for name, frame in zip(names, frames, strict=True):
            cv2.imwrite(str(folder / name), cv2.cvtColor((frame, frame.right)[side].image, cv2.COLOR_RGB2GRAY))


@pytest.mark.parametrize("row", ["{}", '"{}"', '{},"a note, too"'], ids=["plain", "quoted", "an extra column"])
def test_euroc(frames, tmp_path, row):
    root, names = tmp_path / "mav0", [f"{frame.stamp_ns}.png" for frame in frames]
    write_pair([root / "cam0/data", root / "cam1/data"], names, frames)
    (root / "imu0").mkdir()
    for sensor, pose in {
        "cam0": T_BODY_LEFT,
        "cam1": T_BODY_LEFT @ frames[0].right.T_left_right,
        "imu0": np.eye(4),
    }.items():
        (root / sensor / "sensor.yaml").write_text(f"%YAML:1.0\n{LENS}T_BS:\n  data: {pose.ravel().tolist()}\n")
        lines = ["#timestamp [ns],data", *(f"{n[:-4]},{'0,0,0,0,0,9.8' if sensor == 'imu0' else n}" for n in names)]
        rows = [row.format(line.replace(",", '","') if row[0] == '"' else line) + "\r\n" for line in lines]
        (root / sensor / "data.csv").write_text("".join(rows))
    assert_same_pairs(open_recording(tmp_path), frames)
    assert next(open_recording(root).frames()).imu.T_camera_imu == pytest.approx(invert(T_BODY_LEFT))
    assert next(open_recording(root, Config().updated({"input.sensor": "mono"})).frames()).right is None
    with pytest.raises(InputError, match="it offers stereo, mono"):
        open_recording(root, Config().updated({"input.sensor": "rgbd"}))


def test_kitti(frames, tmp_path):
    write_pair([tmp_path / "image_0", tmp_path / "image_1"], [f"{at:06}.png" for at in range(3)], frames)
    (tmp_path / "times.txt").write_text("0.000000e+00\n1.036000e-01\n2.072000e-01\n")
    (tmp_path / "calib.txt").write_text("".join(f"P{n}: 250 0 159.5 {-25 * n} 0 250 119.5 0 0 0 1 0\n" for n in (0, 1)))
    assert_same_pairs(open_recording(tmp_path), frames)


def test_a_bag_of_infrared_pairs(frames, tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.stereo(frames)
    assert_same_pairs(open_recording(bag.path), frames)


def test_a_kalibr_chain(tmp_path):
    lens = "".join(
        f"  {line}\n"
        for line in (LENS + "distortion_model: equidistant\ndistortion_coeffs: [0.1, 0, 0, 0]").splitlines()
    )
    imu = f"  T_cam_imu: {T_BODY_LEFT.tolist()}\n  timeshift_cam_imu: 0.004\n"
    (tmp_path / "chain.yaml").write_text(f"cam0:\n{lens}{imu}cam1:\n{lens}  T_cn_cnm1: {T_BODY_LEFT.tolist()}\n")
    rig = read_calibration(tmp_path / "chain.yaml")
    assert rig.right.camera(320, 240) == Camera(320, 240, 250, 250, 159.5, 119.5, (0.1, 0, 0, 0), fisheye=True)
    assert (rig.T_camera_imu, rig.imu_lead_s) == (pytest.approx(T_BODY_LEFT), 0.004)
    assert rig.T_left_right == pytest.approx(invert(T_BODY_LEFT))


def test_a_gyroflow_profile(tmp_path):
    lens = {
        "camera_matrix": [[800, 0, 959.5], [0, 800, 539.5], [0, 0, 1]],
        "distortion_coeffs": [0.06, 0.04, -0.04, 0.01],
    }
    profile = {"calib_dimension": {"w": 1920, "h": 1080}, "fisheye_params": lens, "frame_readout_time": 12.5}
    (tmp_path / "lens.json").write_text(json.dumps(profile))
    expected = Camera(960, 540, 400, 400, 479.5, 269.5, (0.06, 0.04, -0.04, 0.01), True, 0.0125)
    assert read_calibration(tmp_path / "lens.json").camera(960, 540) == expected
    (tmp_path / "lens.json").write_text("{}")
    with pytest.raises(InputError, match="lacks 'fisheye_params'"):
        read_calibration(tmp_path / "lens.json")


@given(st.floats(0, 847), st.floats(0, 479))
def test_the_fisheye_model_agrees_with_opencv(u, v):
    camera = Camera(848, 480, 369.0, 371.0, 424.0, 239.0, (0.0646, 0.0391, -0.0414, 0.0149), fisheye=True)
    point = points_at(camera.rays(np.array([[u, v]])), np.ones(1))
    theirs = cv2.fisheye.projectPoints(
        point[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion)
    )[0]
    assert theirs.ravel() == pytest.approx([u, v], abs=1e-2)
    assert camera.project(point)[0] == pytest.approx([u, v], abs=1e-2)
