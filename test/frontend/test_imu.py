from dataclasses import replace

import numpy as np
import pytest

from scenes import Run, with_rig
from spec_slam import Config, Imu, State, open_recording
from spec_slam.geometry.poses import from_twist
from writers import OPTICAL, BagWriter, write_folder

TURNED = from_twist(np.array([1.2, -0.4, 2.0, 0, 0, 0]))


@pytest.fixture(scope="module")
def film():
    return with_rig("rgbd", 120, has_imu=True)


def tilt_error_rad(trajectory, truth):
    """The bottom row of a pose is the up direction, as the camera sees it."""
    return np.linalg.norm(trajectory.poses[-1, 2, :3] - truth.poses[len(trajectory) - 1, 2, :3])


def changed(frames, change):
    return [replace(frame, imu=Imu(change(frame.imu.samples), np.eye(4))) for frame in frames]


def test_gravity_bias_and_clock_are_found(film):
    run = Run(changed(film.frames, lambda samples: samples + np.array([0.025, 0.03, -0.02, 0.01, 0, 0, 0])))
    assert tilt_error_rad(run.trajectory(), film.truth) < 0.015
    (known,) = run.backend._fusion.inertial
    assert known["clock_lead_s"] == pytest.approx(0.025, abs=0.004)
    assert known["bias"][3:] == pytest.approx([0.03, -0.02, 0.01], abs=0.006)


def test_an_imu_gives_a_single_camera_its_scale(film):
    run = Run(replace(frame, depth_m=None) for frame in film.frames)
    assert run.results[-1].is_metric
    assert run.trajectory().length_m == pytest.approx(film.truth.length_m, rel=0.03)


@pytest.mark.parametrize("depth", [True, False])
def test_a_second_of_blinding_glare_is_ridden_through(film, depth):
    frames = [replace(frame, depth_m=frame.depth_m if depth else None) for frame in film.frames]
    frames[85:100] = [replace(frame, image=np.full_like(frame.image, 255)) for frame in frames[85:100]]
    run = Run(frames)
    assert [result.state for result in run.results[85:]] == [State.COASTING] * 15 + [State.TRACKING] * 20
    assert len(run.trajectory()) == 120
    assert run.trajectory().error_m(film.truth) < 0.03


@pytest.mark.parametrize(
    "fault", [[1, 57.3, 57.3, 57.3, 1, 1, 1], [1, 1, 1, 1, 0.102, 0.102, 0.102], [1, -1, 1, -1, -1, 1, -1]]
)
def test_an_imu_in_other_units_or_axes_is_named_and_ignored(film, fault, caplog):
    run = Run(changed(film.frames[:60], lambda samples: samples * fault))
    assert "does not match" in caplog.text
    assert run.trajectory().error_m(film.truth) < 0.006


def bag_run(path, film, mounted=True, imu_frames=60, **imu):
    with BagWriter(path) as bag:
        bag.mount(film.frames[0].stamp_ns, (OPTICAL, "imu" if mounted else "other", TURNED))
        for index, frame in enumerate(film.frames[:60]):
            if index < imu_frames:
                bag.imu([frame], TURNED[:3, :3], **imu)
            bag.frames([frame])
    return Run(open_recording(bag.path).frames()).trajectory()


@pytest.mark.parametrize("topics", [("imu",), ("gyro/sample", "accel/sample")])
def test_a_turned_imu_gives_the_right_gravity(film, tmp_path, topics):
    assert tilt_error_rad(bag_run(tmp_path / "bag", film, topics=topics), film.truth) < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mounted": False}, f"does not link {OPTICAL} to imu"),
        ({"lead_s": 900}, "+900.0 s off"),
        ({"imu_frames": 15}, "have ended"),
    ],
)
def test_an_unusable_imu_is_named_and_vision_goes_on(film, tmp_path, caplog, options, message):
    trajectory = bag_run(tmp_path / "bag", film, **options)
    assert message in caplog.text
    assert len(trajectory) == 60
    assert trajectory.error_m(film.truth) < 0.006


def test_a_folders_imu_file_is_used_unless_turned_off(film, tmp_path):
    folder = write_folder(tmp_path / "walk", film.frames[:5])
    samples = np.concatenate([frame.imu.samples for frame in film.frames[:5]])
    np.savetxt(folder / "imu.txt", samples, "%.6f", header="t wx wy wz ax ay az")
    assert np.concatenate([frame.imu.samples for frame in open_recording(folder).frames()]) == pytest.approx(
        samples, abs=1e-5
    )
    assert next(open_recording(folder, Config().updated({"input.imu": False})).frames()).imu is None


def test_an_accelerometer_of_the_opposite_sign_gives_an_upright_map(film, caplog):
    run = Run(changed(film.frames, lambda samples: samples * [1, 1, 1, 1, -1, -1, -1]))
    assert caplog.text.count("opposite sign") == 1
    assert tilt_error_rad(run.trajectory(), film.truth) < 0.015


def test_an_imu_that_fails_in_mid_run_is_named_and_harms_nothing(film, caplog):
    run = Run(film.frames[:50] + changed(film.frames[50:], lambda samples: samples * [1, 0, 0, 0, 1, 1, 1]))
    assert "the IMU no longer agrees" in caplog.text
    assert run.trajectory().error_m(film.truth) < 0.007
