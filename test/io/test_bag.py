import os
import shutil
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag2 import CompressionFormat, CompressionMode

from scenes import DEPTH_CAMERA, T_COLOUR_DEPTH, unaligned, with_rig
from spec_slam import Config, open_recording
from spec_slam.errors import InputError
from spec_slam.io.bags.ros_messages import depth_of
from writers import BagWriter, write_bag


def grey(image):
    return (image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)).astype(float)


def assert_same(path, frames, config=None):
    for read, written in zip(open_recording(path, config).frames(), frames, strict=True):
        assert (read.stamp_ns, read.camera) == (written.stamp_ns, written.camera)
        assert np.abs(grey(read.image) - grey(written.image)).mean() < 2
        assert np.abs(np.nan_to_num(read.depth_m) - written.depth_m).max() < 5e-3


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_every_container(walk, tmp_path, kind):
    assert_same(write_bag(tmp_path / "a bag", walk.frames[:4], kind), walk.frames[:4])


@pytest.mark.parametrize(
    "options",
    [
        {"colour": "bgr8", "depth": "32FC1"},
        {"colour": "mono8", "depth": "big endian"},
        {"colour": "jpeg", "depth": "16UC1; compressedDepth png"},
        {"depth": "32FC1; compressedDepth png"},
        {"depth": "16UC1; compressedDepth rvl"},
        {"depth": "32FC1; compressedDepth rvl"},
        {"padding": 12},
        {"prefix": "/front"},
        {"offset_ns": 7_000_000},
        {"offset_ns": -7_000_000, "delay_ns": 400_000_000},
    ],
    ids=str,
)
def test_every_encoding_gives_the_same_frames(walk, tmp_path, options):
    assert_same(write_bag(tmp_path / "bag", walk.frames[:10], **options), walk.frames[:10])


@pytest.mark.parametrize("kind", ["sqlite3", "mcap"])
def test_metadata_is_not_needed(walk, tmp_path, kind):
    path = write_bag(tmp_path / "bag", walk.frames[:3], kind)
    (path / "metadata.yaml").unlink()
    assert_same(path, walk.frames[:3])
    assert_same(next(path.iterdir()), walk.frames[:3])


@pytest.mark.parametrize(("depth", "message"), [("float millimetres", "looks like millimetres"), ("8 bit", "16UC1")])
def test_depth_in_the_wrong_unit_is_refused(walk, tmp_path, depth, message):
    with pytest.raises(InputError, match=message):
        next(open_recording(write_bag(tmp_path / "bag", walk.frames[:2], depth=depth)).frames())


def test_several_cameras_are_offered_ready_to_paste(walk, tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.frames(walk.frames[:2], "/front")
        bag.frames(walk.frames[5:7], "/rear")
    with pytest.raises(InputError, match=r"--set input\.colour_topic=/rear/color/image_raw"):
        open_recording(bag.path)
    assert_same(bag.path, walk.frames[5:7], Config().updated({"input.colour_topic": "/rear/color/image_raw"}))


def test_a_bag_without_a_camera_says_so(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/chatter", 1, bag.make("std_msgs/String", "hello"))
    with pytest.raises(InputError, match="no colour images"):
        open_recording(bag.path)


@pytest.mark.parametrize("name", ["x.bag", "x.db3", "x.mcap"])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match="cannot read the bag"):
        open_recording(tmp_path / name)


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_what_is_readable_of_a_bag_that_was_cut_off_is_used(walk, tmp_path, caplog, kind):
    path = write_bag(tmp_path / "bag", walk.frames[:20], kind)
    file = path if kind == "ros1" else max(path.iterdir(), key=os.path.getsize)
    os.truncate(file, int(0.6 * file.stat().st_size))
    frames = list(open_recording(path).frames())
    assert "cut off" in caplog.text
    assert 8 <= len(frames) < 14
    assert all((read.image == written.image).all() for read, written in zip(frames, walk.frames, strict=False))


def test_the_parts_of_a_split_bag_are_joined(walk, tmp_path):
    (tmp_path / "bag").mkdir()
    for number, start in ((9, 0), (10, 3)):
        part = write_bag(tmp_path / str(number), walk.frames[start : start + 3])
        shutil.move(next(part.glob("*.mcap")), tmp_path / f"bag/bag_{number}.mcap")
    assert_same(tmp_path / "bag", walk.frames[:6])


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("sqlite3", "FILE"), ("sqlite3", "MESSAGE"), ("mcap", "STORAGE"), ("ros1", "LZ4"), ("ros1", "BZ2")],
)
def test_compressed_bags(walk, tmp_path, kind, mode):
    bag = BagWriter(tmp_path / "bag", kind)
    bag.writer.set_compression(
        *[bag.writer.CompressionFormat[mode]] if kind == "ros1" else (CompressionMode[mode], CompressionFormat.ZSTD)
    )
    with bag:
        bag.frames(walk.frames[:3])
    assert_same(bag.path, walk.frames[:3])


def test_depth_from_another_viewpoint_is_registered_or_refused(tmp_path):
    film = with_rig("rgbd", 3, has_imu=True)
    for name, T_colour_depth in (("linked", T_COLOUR_DEPTH), ("loose", None)):
        with BagWriter(tmp_path / name) as bag:
            bag.realsense_defaults(unaligned(film), DEPTH_CAMERA, T_colour_depth)
    for read, written in zip(open_recording(tmp_path / "linked").frames(), film.frames, strict=True):
        assert (read.depth_m > 0).mean() > 0.97
        assert np.median(np.abs(read.depth_m / (written.depth_m + 1e-9) - 1)) < 0.01
    with pytest.raises(InputError, match=r"not registered .* does not link"):
        next(open_recording(tmp_path / "loose").frames())


@given(
    st.sampled_from(["16UC1", "32FC1"]),
    st.sampled_from(["png", "rvl"]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6),
    st.integers(0, 2000),
)
def test_spoilt_depth_is_decoded_or_refused(tmp_path_factory, encoding, coding, changes, length):
    bag = BagWriter(tmp_path_factory.mktemp("fuzz") / "bag")
    depth_m = np.random.default_rng(0).uniform(-1, 4, (12, 16)).clip(0)
    message = bag.depth(bag.header(1, "depth"), depth_m, f"{encoding}; compressedDepth {coding}")[1]
    message.data = message.data.copy()
    for at, value in changes:
        message.data[at % len(message.data)] = value
    message.data = message.data[:length]
    with suppress(InputError):
        assert depth_of(message, "depth").size <= 4096**2
