import json
import tracemalloc
from dataclasses import replace
from itertools import permutations, product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gopro_clips import nested, payload, record, write_clip, write_lens
from scenes import CAMERA, Run, with_rig
from spec_slam import Config, open_recording
from spec_slam.errors import InputError
from spec_slam.io.gopro.gpmf import Payload, imu_samples, parse
from spec_slam.simulation.motion import Walk

MOTION = Walk(2).imu(6.0)


def seconds(order, first=0, last=6, **options):
    return [payload(MOTION[200 * at : 200 * at + 200], 200 * at + 200, order, **options) for at in range(first, last)]


def samples_of(payloads):
    return imu_samples([Payload(at, 1.0, list(parse(data))) for at, data in enumerate(payloads)])


@pytest.fixture
def config(tmp_path):
    return Config().updated({"input.calibration": str(write_lens(tmp_path / "lens.yaml", CAMERA))})


@pytest.mark.parametrize("options", [{}, {"stamped": False}, {"as_matrix": True}], ids=str)
def test_every_axis_order_gives_the_same_imu(options):
    for axes, cases in product(permutations("XYZ"), product((str.upper, str.lower), repeat=3)):
        order = "".join(case(axis) for case, axis in zip(cases, axes, strict=True))
        assert np.abs(samples_of(seconds(order, last=3, **options)) - MOTION[:600]).max() < 1e-3


def test_chapters_continue_one_clock_and_give_a_metric_map(real_data, config, tmp_path):
    film, template = with_rig("rgbd", 120, has_imu=True), real_data / "gopro/max-heromode.mp4"
    settings = nested("DEVC", record("EISE", "c", 1, b"N"), record("SROT", "f", 4, np.array(0.5, ">f4").tobytes()))
    for number, (first, last) in enumerate(((0, 4), (4, 6)), 1):
        write_clip(
            tmp_path / f"GX0{number}0042.MP4",
            film.frames[15 * first : 15 * last],
            seconds("zxY", first, last),
            template,
            settings,
        )
    frames = list(open_recording(tmp_path / "GX010042.MP4", config).frames())
    assert [frame.stamp_ns for frame in frames] == pytest.approx(np.arange(90) * 1e9 / 15, abs=1e5)
    assert np.abs(np.concatenate([frame.imu.samples for frame in frames]) - MOTION).max() < 1e-3
    assert frames[0].camera.readout_s == 0.0005
    assert Run(frames).results[-1].is_metric


def test_a_plain_video_is_scaled_down_and_says_that_it_has_no_imu(walk, config, tmp_path, caplog):
    large = [
        replace(frame, image=cv2.resize(frame.image, (1920, 1440)), depth_m=None, camera=CAMERA.resized(1920, 1440))
        for frame in walk.frames[:2]
    ]
    first, _ = open_recording(write_clip(tmp_path / "clip.mp4", large), config).frames()
    assert "no GoPro telemetry" in caplog.text
    assert (first.imu, first.camera.width) == (None, 831)
    assert first.camera.fx == pytest.approx(250 * 831 / 320)


@pytest.mark.parametrize(("name", "message"), [("GS010001.360", "HERO mode"), ("empty.mp4", "not a readable video")])
def test_unusable_files_are_named(config, tmp_path, name, message):
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(InputError, match=message):
        open_recording(tmp_path / name, config)


def test_without_a_calibration_the_lens_is_guessed_from_the_clips_settings(real_data):
    camera = next(open_recording(real_data / "gopro/max-heromode.mp4").frames()).camera
    assert (camera.is_guess, camera.fisheye) == (True, True)
    assert np.degrees(2 * np.arctan(np.hypot(*camera.rays(np.array([[-0.5, -0.5]]))[0]))) == pytest.approx(
        137.4, abs=0.2
    )


def test_a_real_stabilised_clip_is_tracked_by_vision(real_data, caplog):
    lens = next((real_data / "gopro/lens_profiles").glob("*Wide_HS*"))
    run = Run(
        open_recording(
            real_data / "gopro/max-heromode.mp4", Config().updated({"input.calibration": str(lens)})
        ).frames()
    )
    assert "is stabilised" in caplog.text
    assert len(run.trajectory()) >= 312


@pytest.mark.parametrize("name", ["Fusion", "consecutive1", "consecutive2", "hero5", "hero6", "hero7", "hero11"])
def test_real_telemetry_has_plausible_gravity_and_rates(real_data, name):
    data = (real_data / f"gopro/{name}.raw").read_bytes()
    samples = samples_of([b"DEVC" + part for part in data.split(b"DEVC")[1:]])
    assert 8.8 < np.median(np.linalg.norm(samples[:, 4:], axis=1)) < 11
    assert 180 < 1 / np.median(np.diff(samples[:, 0])) < 3400
    assert np.abs(samples[:, 1:4]).max() < 15


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 130) | st.integers(0, 3000), st.integers(0, 255)), max_size=12
    ),
    st.integers(0, 4000),
)
def test_spoilt_telemetry_neither_crashes_nor_takes_memory(changes, length):
    payloads = [bytearray(data) for data in seconds("ZXY", last=2)]
    for which, at, value in changes:
        payloads[which][at % len(payloads[which])] = value
    tracemalloc.start()
    samples = samples_of([bytes(payloads[0]), bytes(payloads[1][:length])])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples is None or samples.shape[1] == 7
    assert peak < 2e6


def profile_at_5k(tmp_path):
    name = "gopro-hero11black-wide-320x240@15000-"
    modes = [{"identifier": name + mode, "crop": crop} for mode, crop in (("hseis", 0.928), ("hsboost", 0.745))]
    lens = {
        "camera_matrix": [[2373, 0, 2656], [0, 2373, 1992], [0, 0, 1]],
        "distortion_coeffs": [0.03, 0.06, -0.07, 0.02],
    }
    profile = {"calib_dimension": {"w": 5312, "h": 3984}, "identifier": name + "no-eis", "compatible_settings": modes}
    (tmp_path / "lens.json").write_text(json.dumps(profile | {"fisheye_params": lens}))
    return Config().updated({"input.calibration": str(tmp_path / "lens.json")})


def clip_with(walk, tmp_path, **settings):
    records = [record(key, "c", 1, value.encode()) for key, value in settings.items()]
    return write_clip(tmp_path / "clip.mp4", walk.frames[:2], settings=nested("DEVC", *records))


@pytest.mark.parametrize(("mode", "crop"), [("N/A", 1), ("HS EIS", 0.928), ("HS Boost", 0.745), ("HS HLevel", 1)])
def test_a_5k_profile_is_scaled_and_cropped_for_the_clip(walk, tmp_path, mode, crop, caplog):
    clip = clip_with(walk, tmp_path, EISE="N" if mode == "N/A" else "Y", EISA=mode)
    camera = next(open_recording(clip, profile_at_5k(tmp_path)).frames()).camera
    assert camera.fx == pytest.approx(2373 * 320 / 5312 / crop)
    assert ("has no setting hshlevel" in caplog.text) == (mode == "HS HLevel")


@pytest.mark.parametrize(("settings", "message"), [({"EISA": "HS AutoBoost"}, "zoom"), ({"VFOV": "S"}, "SuperView")])
def test_a_clip_that_no_calibration_describes_is_refused(walk, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        open_recording(clip_with(walk, tmp_path, **settings), profile_at_5k(tmp_path))
