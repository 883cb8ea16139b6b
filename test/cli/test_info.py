from dataclasses import replace

import pytest

from commands import spec_slam
from scenes import filmed, resized
from writers import BagWriter, write_bag


def test_a_sound_folder(folder):
    printed = spec_slam("info", folder).stdout
    assert all(
        part in printed for part in ("60 over 3.9 s at 15.0 Hz; no gaps", "sensor rgbd", "fx 250.0", "Nothing to fix")
    )


def test_gaps_and_offsets_are_reported(walk, tmp_path):
    printed = spec_slam(
        "info", write_bag(tmp_path / "bag", walk.frames[:5] + walk.frames[35:40], offset_ns=7_000_000)
    ).stdout
    assert "typically +7.0 ms from the nearest image" in printed
    assert "pauses for up to 2.1 s" in printed.partition("To fix")[2]


def test_a_bag_that_cannot_be_run_is_still_listed(walk, tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for prefix in ("/front", "/rear"):
            bag.frames(walk.frames[:2], prefix)
    printed = spec_slam("info", bag.path, status=1).stdout
    assert "/rear/color/camera_info  sensor_msgs/msg/CameraInfo, 2 messages" in printed
    assert "--set input.colour_topic=/front/color/image_raw" in printed


@pytest.mark.parametrize(
    ("spoil", "message", "status"),
    [
        (lambda at, frame: replace(frame, image=0 * frame.image), "no frame has enough texture", 1),
        (lambda at, frame: replace(frame, depth_m=None) if at > 70 else frame, "19 of 90 frames have no depth", 0),
        (lambda at, frame: resized(frame, (160, 120)) if at > 70 else frame, "not registered", 1),
        (lambda at, frame: replace(frame, image=0 * frame.image) if at > 70 else frame, "only 71 of the first 90", 0),
    ],
    ids=["dark", "depth ends", "size changes", "goes dark"],
)
def test_what_a_run_would_refuse_or_partly_use_is_listed(tmp_path, spoil, message, status):
    frames = [spoil(at, frame) for at, frame in enumerate(filmed(2, False, 90).frames)]
    printed = spec_slam("info", write_bag(tmp_path / "bag", frames), status=status).stdout
    assert message in printed.partition("To fix")[2]
