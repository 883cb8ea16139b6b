"""Sensors that lie. A pose is right or is not given, and the faulty sensor is named."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from rover import driven, on_wheels
from scenes import Run, filmed, with_rig
from spec_slam import Config, Imu, SpecSlamError, State, open_recording
from writers import write_folder

COUNT, DARK = 130, range(70, 100)


@pytest.fixture(scope="module")
def drive():
    return driven(COUNT, has_imu=True)


def dark(frames, span=DARK):
    return [replace(f, image=0 * f.image, depth_m=0 * f.depth_m) if at in span else f for at, f in enumerate(frames)]


def standing(frames, stamps, seed=0):
    """Those views at those times, with wheels and an IMU that are at rest."""
    rng, still, force = np.random.default_rng(seed), [], -9.81 * -frames[0].T_base_camera[2, :3]
    for frame, stamp_ns in zip(frames, stamps, strict=True):
        times_s = 1e-9 * stamp_ns + np.linspace(-1 / 15, 0, 14)[1:, None]
        samples = np.hstack([times_s, np.r_[0, 0, 0, force] + rng.normal(0, [0.003] * 3 + [0.02] * 3, (13, 6))])
        image = (frame.image + rng.normal(0, 1.5, frame.image.shape)).clip(0, 255).astype(np.uint8)
        still.append(
            replace(
                frame,
                stamp_ns=stamp_ns,
                image=image,
                imu=Imu(samples, np.eye(4)),
                T_wheels_camera=frames[0].T_wheels_camera,
            )
        )
    return still


@pytest.mark.parametrize("has_wheels", [True, False])
def test_a_frozen_camera(drive, has_wheels, caplog):
    frames = on_wheels(*drive) if has_wheels else [replace(frame, imu=None) for frame in drive[0].frames]
    run = Run(
        replace(f, image=frames[69].image, depth_m=frames[69].depth_m) if at in DARK else f
        for at, f in enumerate(frames)
    )
    assert {result.state for result in run.results[70:100]} == {State.COASTING if has_wheels else State.LOST}
    assert run.live_errors_m(drive[0].truth).max() < 0.05
    assert caplog.text.count("repeats one image") == 1


@pytest.mark.parametrize("has_imu", [True, False])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda at, step: step * (at < 50),
        lambda at, step: step * (1 + (at > 50)),
        lambda at, step: step - np.eye(6)[3] * 0.03 * (at > 50),
        lambda at, step: step * [1, 1, 1, 1.4, 1.4, 1.4],
        lambda at, step: step + np.eye(6)[3] * 9 * (at == 80),
    ],
    ids=["stuck", "slipping", "walkway", "wrong radius", "restart"],
)
def test_faulty_wheels_and_then_darkness(drive, spoil, has_imu):
    run = Run(frame if has_imu else replace(frame, imu=None) for frame in dark(on_wheels(*drive, spoil)))
    assert run.live_errors_m(drive[0].truth).max() < 0.1
    assert not has_imu or run.results[-1].state is State.TRACKING


def test_wheels_are_named_and_used_again_once_they_agree(drive, caplog):
    frames = on_wheels(*drive, lambda at, step: step * (not 20 < at < 40))
    run = Run(replace(frame, imu=None) for frame in dark(frames))
    assert caplog.text.count("the wheels disagree with the camera") == 1
    assert run.results[99].state is State.COASTING
    assert run.live_errors_m(drive[0].truth).max() < 0.05


def test_a_robot_that_is_moved_in_the_dark_is_lost_and_then_found(drive, caplog):
    frames, stamps = on_wheels(*drive), drive[0].truth.stamps_ns
    run = Run(replace(frame, imu=None) for frame in frames[:100])
    views = [frames[99]] * 10 + dark([frames[99]] * 10, range(10)) + [frames[20]] * 30
    run.feed(replace(frame, imu=None) for frame in standing(views, stamps[100] + stamps[:50] - stamps[0]))
    assert "has the robot been moved" in caplog.text
    placed = [result.T_map_camera for result in run.results[120:] if result.T_map_camera is not None]
    assert len(placed) > 10
    assert np.abs(placed - run.results[20].T_map_camera).max() < 0.05


@pytest.mark.parametrize("end", [73, 100])
def test_the_twist_after_a_blind_spell_is_within_its_covariance(drive, end):
    clear = Run(on_wheels(*drive)).results
    for frames in (on_wheels(*drive), [replace(frame, imu=None) for frame in drive[0].frames]):
        for ours, true in zip(Run(dark(frames, range(70, end))).results[70:], clear[70:], strict=True):
            assert (
                np.abs(ours.velocity - true.velocity)
                < 4 * np.sqrt((ours.velocity_covariance + true.velocity_covariance).diagonal())
            ).all()


def test_a_screen_does_not_move_a_robot_that_stands(drive, walk, caplog):
    frames, stamps = on_wheels(*drive), drive[0].truth.stamps_ns[:70]
    shown = [walk.frames[max(at - 25, 0)].image for at in range(70)]
    views = [
        replace(frames[0], image=np.hstack([each[:, :215], frames[0].image[:, 215:]]), depth_m=frames[0].depth_m.copy())
        for each in shown
    ]
    for view in views:
        view.depth_m[:, :215] = 5.0
    run = Run(standing(views, stamps))
    poses = np.array([result.T_map_camera for result in run.results if result.T_map_camera is not None])
    assert np.abs(poses - poses[0]).max() < 0.05


@pytest.mark.parametrize("is_masked", [False, True])
def test_the_robots_body_costs_a_single_camera_only_the_view_that_it_hides(tmp_path, is_masked):
    film, body, rng = filmed(3, False, 90), filmed(5, False, 15).frames[0].image[60:135], np.random.default_rng(0)
    cv2.imwrite(str(tmp_path / "mask.png"), 255 * (np.indices((480, 640))[0] < 330).astype(np.uint8))
    noisy = (np.clip(body + rng.normal(0, 1.5, body.shape), 0, 255).astype(np.uint8) for _ in film.frames)
    frames = [
        replace(f, image=np.vstack([f.image[:165], b]), depth_m=None) for f, b in zip(film.frames, noisy, strict=True)
    ]
    run = Run(frames, Config().updated({"input.mask": str(tmp_path / "mask.png") * is_masked}))
    assert np.mean(np.concatenate([result.pixels[:, 1] for result in run.results]) > 165) < (
        0.002 if is_masked else 0.03
    )
    assert len(trajectory := run.trajectory()) > 80
    blank = Run(replace(f, image=np.vstack([f.image[:165], 0 * body + 100]), depth_m=None) for f in film.frames)
    assert trajectory.error_m(film.truth, True) < 1.3 * blank.trajectory().error_m(film.truth, True)


@pytest.mark.parametrize(("fault", "message"), [("swapped", "swapped"), ("late", "not taken at one instant")])
def test_a_faulty_stereo_pair_is_refused(fault, message):
    frames = with_rig("stereo", 40).frames
    if fault == "swapped":
        frames = [replace(f, image=f.right.image, right=replace(f.right, image=f.image)) for f in frames]
    else:
        frames = [replace(f, right=earlier.right) for f, earlier in zip(frames[2:], frames, strict=False)]
    with pytest.raises(SpecSlamError, match=message):
        Run(frames)


def test_a_stereo_pair_that_is_out_of_true_keeps_its_scale():
    film, shift = with_rig("stereo", 60), np.float32([[1, 0, 0.6], [0, 1, 0]])
    run = Run(
        replace(f, right=replace(f.right, image=cv2.warpAffine(f.right.image, shift, (320, 240)))) for f in film.frames
    )
    assert run.trajectory().length_m == pytest.approx(film.truth.length_m, rel=0.03)
    assert run.backend.map.depth_offset_per_m == pytest.approx(0.6 / 25, rel=0.3)


def test_depth_in_millimetres_is_refused_unless_the_unit_is_given(walk, tmp_path):
    folder = write_folder(
        tmp_path / "walk", [replace(f, depth_m=f.depth_m / 5) for f in filmed(2, False, 3, look_down_rad=0.9).frames]
    )
    with pytest.raises(SpecSlamError, match="png_depth_per_m=1000"):
        open_recording(folder)
    assert next(open_recording(folder, Config().updated({"input.png_depth_per_m": 1000})).frames()).depth_m.max() > 1


@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_a_calibration_for_another_size_is_refused(walk, tmp_path, factor):
    folder = write_folder(tmp_path / "walk", walk.frames[:2])
    np.savetxt(folder / "calibration.txt", [factor * walk.frames[0].camera.parameters[:4]])
    with pytest.raises(SpecSlamError, match="as for images of about"):
        next(open_recording(folder).frames())


def test_a_projectors_dots_do_not_pin_the_camera():
    film, dots = filmed(3, False, 60), np.zeros((240, 320), np.float32)
    dots[tuple(np.random.default_rng(0).integers([240, 320], size=(1200, 2)).T)] = 400
    dots = cv2.GaussianBlur(dots, (0, 0), 0.7)
    greys = (cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY) for frame in film.frames)
    run = Run(
        replace(frame, image=(0.6 * grey + dots).clip(0, 255).astype(np.uint8))
        for frame, grey in zip(film.frames, greys, strict=True)
    )
    errors_m = run.live_errors_m(film.truth)
    assert len(errors_m) == 60
    assert errors_m.max() < 0.03
