import json
from dataclasses import replace

import numpy as np
import pytest

from commands import spec_slam
from scenes import filmed, later
from spec_slam import Config, Slam, State
from spec_slam.backend.map.map_file import read_map
from spec_slam.geometry.poses import from_twist
from writers import read_trajectory, write_folder


@pytest.fixture(scope="module")
def mapped(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("mapped")
    spec_slam("run", folder, "--out", out, "--max-frames", 35)
    return out


def assert_in_the_same_frame(mapped, out):
    before, after = (read_trajectory(each / "trajectory.txt") for each in (mapped, out))
    _, ours, theirs = np.intersect1d(before.stamps_ns, after.stamps_ns, return_indices=True)
    assert len(ours) >= 15
    assert np.abs(before.poses[ours] - after.poses[theirs]).max(axis=(1, 2)).mean() < 0.01


@pytest.fixture(scope="module")
def second_visit(walk, tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("again") / "walk", walk.frames[15:])


def test_localising_uses_the_maps_frame_and_leaves_its_file(mapped, second_visit, tmp_path):
    before = (mapped / "map.db").read_bytes()
    spec_slam("run", second_visit, "--out", tmp_path, "--map", mapped / "map.db", "--localize")
    assert_in_the_same_frame(mapped, tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["tracked"] == 45
    assert (mapped / "map.db").read_bytes() == before
    assert not (tmp_path / "map.db").exists()


def test_extending_a_map_in_its_own_folder_keeps_the_earlier_one(mapped, second_visit, tmp_path):
    (tmp_path / "map.db").write_bytes(before := (mapped / "map.db").read_bytes())
    spec_slam("run", second_visit, "--out", tmp_path, "--map", tmp_path / "map.db")
    assert_in_the_same_frame(mapped, tmp_path)
    assert (tmp_path / "earlier_1/map.db").read_bytes() == before
    extended = read_map(tmp_path / "map.db")
    assert len(extended.landmarks) > 1.2 * len(read_map(mapped / "map.db").landmarks)
    assert len(set(extended.keyframes["submap"])) == 1


def test_another_room_is_never_placed_in_the_map(mapped, tmp_path):
    other = write_folder(tmp_path / "other", filmed(5, False, 15).frames)
    done = spec_slam("run", other, "--out", tmp_path, "--map", mapped / "map.db", "--localize", status=1)
    assert "shows a place in" in done.stderr
    assert (tmp_path / "trajectory.txt").read_text() == ""


def test_a_map_can_be_saved_while_lost(walk, tmp_path):
    with Slam() as slam:
        for frame in walk.frames[:10]:
            slam.track(frame)
        assert slam.track(replace(walk.frames[10], image=0 * frame.image)).state is State.LOST
        slam.save_map(tmp_path / "map.db")
    with Slam(Config().updated({"map.path": str(tmp_path / "map.db")})) as slam:
        states = [slam.track(frame).state for frame in walk.frames[3:18]]
    assert (states[0], states[-1]) == (State.INITIALISING, State.TRACKING)


def test_a_pose_from_the_user_holds_from_the_second_frame_on(walk):
    with Slam() as slam:
        poses = [slam.track(frame).T_map_camera for frame in walk.frames[:30]]
        slam.set_pose(poses[10] @ from_twist(np.array([0, 0, 0, 0.3, 0, 0])))
        results = [slam.track(frame) for frame in later(walk.frames[10:30], 10)]
    assert {result.state for result in results[1:]} == {State.TRACKING}
    assert results[-1].T_map_camera == pytest.approx(poses[29], abs=0.02)
