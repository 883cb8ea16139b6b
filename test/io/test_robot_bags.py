"""Bags as robots record them."""

from dataclasses import replace

import numpy as np
import pytest

from commands import spec_slam
from gopro_clips import write_lens
from rover import T_BASE_LINK, driven, on_wheels
from scenes import CAMERA, Run, later, with_rig
from spec_slam import Config, Slam, open_recording
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist, invert
from writers import OPTICAL, BagWriter, write_bag

AXLE = from_twist(np.eye(6)[5] * 0.08)


def robot_bag(path, count=3, odometry=(), pan_rad=0.0, camera_frame=OPTICAL):
    film, bases, heads = driven(count, pan_rad=pan_rad)
    with BagWriter(path) as bag:
        head = ("base_link", "camera_link", invert(AXLE) @ T_BASE_LINK)
        links = [("base_footprint", "base_link", AXLE), ("camera_link", OPTICAL, T_BODY_OPTICAL)]
        bag.mount(film.frames[0].stamp_ns, *links, *[head] * (not pan_rad))
        for index, frame in enumerate(film.frames):
            bag.mount(frame.stamp_ns, *[(*head[:2], invert(AXLE) @ heads[index])] * bool(pan_rad), topic="/tf")
            for topic in odometry:
                pose = film.truth.poses[index] if "visual" in topic else bases[index]
                bag.odometry(
                    topic,
                    frame.stamp_ns,
                    pose @ from_twist(np.eye(6)[5] * index * ("visual" in topic)),
                    "base_footprint",
                )
            bag.frames([frame], frame_id=camera_frame)
    return bag.path


@pytest.mark.parametrize("options", [{}, {"pan_rad": 0.3}, {"camera_frame": "camera_link"}], ids=str)
def test_the_map_starts_on_the_floor_under_the_robot(tmp_path, options, caplog):
    _, bases, heads = driven(30, pan_rad=options.get("pan_rad", 0.0))
    frames = list(open_recording(robot_bag(tmp_path / "bag", 30, ["/odom"], **options)).frames())
    assert [frame.T_wheels_camera for frame in frames] == pytest.approx(bases @ heads @ T_BODY_OPTICAL)
    assert Run(frames).trajectory().poses == pytest.approx(bases @ heads @ T_BODY_OPTICAL, abs=0.02)
    assert caplog.text.count("taken to look along its x") == ("camera_frame" in options)


@pytest.mark.parametrize(
    ("topics", "is_used"),
    [
        (["/odom", "/odometry/filtered"], True),
        (["/base/odometry"], True),
        (["/ground_truth/odom"], False),
        (["/visual/odom"], False),
        (["/a/odom", "/b/odom"], False),
    ],
)
def test_wheels_are_found_unaided(tmp_path, topics, is_used, caplog):
    bag = robot_bag(tmp_path / "bag", odometry=topics)
    assert (next(open_recording(bag).frames()).T_wheels_camera is not None) == is_used
    assert ("--set input.wheel_topic=/b/odom" in caplog.text) == ("/b/odom" in topics)
    assert not open_recording(bag, Config().updated({"input.wheels": False})).has_wheels


def test_info_names_the_wheels_and_the_mounting(tmp_path):
    printed = spec_slam("info", robot_bag(tmp_path / "bag", 30, ["/odom"])).stdout
    assert all(part in printed for part in ("wheel odometry", "0.55 m above", "Nothing to fix"))


def test_a_map_that_was_made_without_the_mounting_puts_the_robot_on_the_floor(tmp_path):
    film, bases, heads = driven(30)
    with Slam(out=tmp_path) as slam:
        for frame in film.frames:
            slam.track(frame)
        assert np.ptp(slam.finish().trajectory.poses[:, 2, 3]) > 0.05
    settings = Config().updated({"map.path": str(tmp_path / "map.db"), "map.localize": True})
    results = Run(later(on_wheels(film, bases, heads)[5:], 60), settings).results
    placed = np.array([each.T_map_camera for each in results if each.T_map_camera is not None])
    assert len(placed) > 10
    assert np.abs((placed @ invert(heads[0] @ T_BODY_OPTICAL))[:, 2] - [0, 0, 1, 0]).max() < 0.02


@pytest.mark.parametrize("offset_ms", [25, -25, 32])
def test_depth_within_half_a_period_is_paired(walk, tmp_path, offset_ms):
    frames = list(open_recording(write_bag(tmp_path / "bag", walk.frames[:6], offset_ns=offset_ms * 10**6)).frames())
    assert [frame.depth_stamp_ns - frame.stamp_ns for frame in frames] == [offset_ms * 10**6] * 6


def test_zstd_images_and_orbbecs_imu(tmp_path):
    frames = with_rig("rgbd", 3, has_imu=True).frames
    with BagWriter(tmp_path / "bag") as bag:
        bag.mount(frames[0].stamp_ns, (OPTICAL, "imu", np.eye(4)))
        for frame in frames:
            head = bag.header(frame.stamp_ns, OPTICAL)
            bag.imu([frame], np.eye(3), ["gyro_accel/sample"])
            bag.write("/camera/camera/color/camera_info", frame.stamp_ns, bag.info(head, frame.camera))
            bag.write("/camera/camera/color/image_raw/zstd", frame.stamp_ns, bag.zstd(bag.colour(head, frame.image)[1]))
            bag.write(
                "/camera/camera/depth/image_raw/zstd", frame.stamp_ns, bag.zstd(bag.depth(head, frame.depth_m)[1])
            )
    for read, written in zip(open_recording(bag.path).frames(), frames, strict=True):
        assert np.array_equal(read.image, written.image)
        assert np.abs(read.depth_m - written.depth_m).max() < 1e-3
        assert read.imu.samples == pytest.approx(written.imu.samples)


@pytest.mark.parametrize("gain", [4, 257])
def test_a_pair_in_16_bit_grey_is_no_depth(tmp_path, gain):
    film = with_rig("stereo", 12)
    with BagWriter(tmp_path / "bag") as bag:
        for frame in film.frames:
            for side, image, baseline_m in (("left", frame.image, 0), ("right", frame.right.image, 0.1)):
                head, pixels = bag.header(frame.stamp_ns, OPTICAL), image[..., 1] * np.uint16(gain)
                bag.write(f"/ir/{side}/camera_info", frame.stamp_ns, bag.info(head, frame.camera, baseline_m))
                bag.write(f"/ir/{side}/image_rect", frame.stamp_ns, bag.image(head, pixels, "mono16"))
    recording = open_recording(bag.path)
    assert recording.sensor == "stereo"
    assert Run(recording.frames()).trajectory().error_m(film.truth) < 0.01


@pytest.mark.parametrize(("topic", "focal_px", "is_distorted"), [("image_rect", 240, False), ("image_raw", 250, True)])
def test_distortion_is_undone_once(walk, tmp_path, topic, focal_px, is_distorted):
    lens = write_lens(tmp_path / "lens.yaml", replace(CAMERA, distortion=(0.1, 0, 0, 0, 0)), replace(CAMERA, fx=240.0))
    with BagWriter(tmp_path / "bag") as bag:
        bag.write(f"/camera/{topic}", 1, bag.colour(bag.header(1, OPTICAL), walk.frames[0].image)[1])
    (frame,) = open_recording(bag.path, Config().updated({"input.calibration": str(lens)})).frames()
    assert (frame.camera.fx, bool(frame.camera.distortion)) == (focal_px, is_distorted)
