import shutil

import cv2
import numpy as np
import pytest

from spec_slam import Config, open_recording
from spec_slam.errors import InputError
from writers import write_folder


@pytest.fixture
def short(walk, tmp_path):
    return write_folder(tmp_path / "café floor", walk.frames[:4])


def contents(folder, calibration=""):
    frames = open_recording(folder, Config().updated({"input.calibration": str(calibration)})).frames()
    return [(f.stamp_ns, f.camera, f.image.tobytes(), f.depth_m is None or f.depth_m.tobytes()) for f in frames]


def test_frames_come_back_as_written(walk, short):
    for read, written in zip(open_recording(short).frames(), walk.frames[:4], strict=True):
        assert (read.stamp_ns, read.camera) == (written.stamp_ns, written.camera)
        assert (read.image == written.image).all()
        assert np.abs(read.depth_m - written.depth_m).max() < 2e-4


def test_lists_as_people_save_them(short):
    clean = contents(short)
    for name in ("rgb.txt", "depth.txt", "calibration.txt"):
        lines = (short / name).read_text().replace(" ", "\t").replace("/", "\\").splitlines()
        (short / name).write_bytes(("\ufeff# notes\r\n\r\n" + "  # here\r\n".join(reversed(lines))).encode())
    assert contents(short) == clean


def test_a_missing_or_damaged_image_is_skipped_and_named(short, caplog):
    (short / "rgb/1.png").unlink()
    (short / "rgb/2.png").write_bytes((short / "rgb/2.png").read_bytes()[:500])
    (short / "depth/3.png").write_bytes(b"")
    assert [not frame.depth_m.any() for frame in open_recording(short).frames()] == [False, True]
    assert all(name in caplog.text for name in ("rgb/1.png", "rgb/2.png", "depth/3.png"))


def test_freiburg_intrinsics_come_from_the_name(short):
    (short / "calibration.txt").unlink()
    with pytest.raises(InputError, match="--calibration"):
        open_recording(short)
    named = shutil.copytree(short, short.with_name("rgbd_dataset_freiburg3_desk"))
    assert next(open_recording(named).frames()).camera.fx == 535.4 / 2


def test_a_calibration_for_another_resolution_is_scaled_or_refused(walk, short):
    def yaml(width, height):
        (short / "camera.yaml").write_text(
            f"image_width: {width}\nimage_height: {height}\ndistortion_model: plumb_bob\n"
            "camera_matrix: {data: [500, 0, 319.5, 0, 500, 239.5, 0, 0, 1]}\n"
            "distortion_coefficients: {data: [0, 0, 0, 0, 0]}"
        )
        return short / "camera.yaml"

    assert contents(short, calibration=yaml(640, 480))[0][1] == walk.frames[0].camera
    with pytest.raises(InputError, match="another shape"):
        contents(short, calibration=yaml(640, 360))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rgb.txt", "soon rgb/0.png", r"rgb.txt:1: 'soon' is not a time"),
        ("rgb.txt", "# nothing", "lists no images"),
        ("depth.txt", "5.0 depth/0.png", "one clock"),
        ("calibration.txt", "250 250 159.5", "has 3 numbers"),
        ("calibration.txt", "250 250 159,5 119,5", "'159,5' is not a number"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(short, name, text, message):
    (short / name).write_text(text)
    with pytest.raises(InputError, match=message):
        contents(short)


def test_8_bit_depth_is_refused(short):
    cv2.imwrite(str(short / "depth/0.png"), np.ones((240, 320), np.uint8))
    with pytest.raises(InputError, match="8-bit"):
        contents(short)
