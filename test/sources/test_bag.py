import cv2
import numpy as np
import pytest

from spec_slam import Config, open_recording
from spec_slam.core.errors import InputError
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
