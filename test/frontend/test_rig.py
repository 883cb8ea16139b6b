"""Several cameras on one robot."""

from dataclasses import replace

import numpy as np
import pytest
from two_cameras import T_BASE_REAR, front_and_rear, interleaved

from commands import spec_slam
from scenes import Run, later
from spec_slam import Config, SpecSlamError, State
from spec_slam.backend.map.map_file import read_map
from writers import BagWriter, read_trajectory


def test_a_bag_with_two_mounted_cameras_gives_one_map_in_which_either_view_is_found(tmp_path):
    film, rear = front_and_rear(75)
    with BagWriter(tmp_path / "bag") as bag:
        links = ("base_link", "z_optical", film.frames[0].T_base_camera), ("base_link", "a_optical", T_BASE_REAR)
        bag.mount(rear[0].stamp_ns - 10**8, *links)
        for ahead, behind in zip(film.frames, rear, strict=True):
            bag.frames([ahead], "/z/z", frame_id="z_optical")
            bag.frames([behind], "/a/a", frame_id="a_optical")
    assert "Tracked 75 of 75" in spec_slam("run", bag.path, "--out", tmp_path / "out").stdout
    assert read_trajectory(tmp_path / "out/trajectory.txt").error_m(film.truth) < 0.005
    keyframes = read_map(tmp_path / "out/map.db").keyframes
    assert (len(set(keyframes["segment"])), len(set(keyframes["submap"]))) == (2, 1)
    config = Config().updated({"map.path": str(tmp_path / "out/map.db"), "map.localize": True})
    run = Run(later((replace(frame, camera_number=0) for frame in rear[20:50]), 100), config)
    base = run.results[-1].T_map_camera @ np.linalg.inv(T_BASE_REAR)
    front = read_trajectory(tmp_path / "out/trajectory.txt").poses[49]
    assert base @ film.frames[0].T_base_camera == pytest.approx(front, abs=0.04)


def test_the_rear_camera_carries_on_while_the_front_one_is_blind():
    film, rear = front_and_rear(75)
    front = [
        replace(f, image=0 * f.image, depth_m=0 * f.depth_m) if 20 <= at < 60 else f for at, f in enumerate(film.frames)
    ]
    run = Run(interleaved(front, rear))
    run.results = run.results[::2]
    assert {result.state for result in run.results[20:60]} == {State.COASTING}
    assert run.results[-1].state is State.TRACKING
    errors_m = run.live_errors_m(film.truth)
    assert len(errors_m) == 75
    assert errors_m.max() < 0.03


def test_a_further_camera_needs_its_mounting():
    film, rear = front_and_rear(75)
    with pytest.raises(SpecSlamError, match="its mounting"):
        Run([film.frames[0], replace(rear[0], T_base_camera=None)])
