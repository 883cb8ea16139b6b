"""A map is used on other days: in other light, the other way round, and after things have changed."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from commands import spec_slam
from scenes import CAMERA, Run, film_of, filmed, later, resized
from spec_slam import Config, Slam, SpecSlamError, State
from spec_slam.backend.map.map_file import read_map
from spec_slam.backend.places.last_pose import LastPose
from spec_slam.geometry.poses import from_twist, invert
from spec_slam.simulation import arcade
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room

ABOUT_TURN = from_twist(np.array([0, 0, np.pi, 0, -1.0, 0]))


@dataclass(frozen=True)
class WayBack(arcade.Drive):
    def pose(self, time_s):
        return from_twist(np.eye(6)[3] * -3) @ ABOUT_TURN @ super().pose(time_s)


def drive(way, frame_count):
    recording = arcade.arcade_recording(2)
    scene = replace(recording.scene, panes=recording.scene.panes[:0])
    return film_of(
        replace(
            recording,
            scene=scene,
            walk=way,
            frame_count=frame_count,
            rate_hz=5.0,
            camera=recording.camera.resized(384, 216),
        )
    )


def mapped(frames, folder, config=None):
    with Slam(config, folder) as slam:
        for frame in frames:
            slam.track(frame)
        slam.finish()
    return folder / "map.db"


def localising(path, **settings):
    return Config().updated({"map.path": str(path), "map.localize": True} | settings)


def errors_m(run, truth, T_map_world):
    placed = [
        (r.T_map_camera, pose) for r, pose in zip(run.results, truth.poses, strict=False) if r.T_map_camera is not None
    ]
    return np.array([np.linalg.norm((ours - T_map_world @ true)[:3, 3]) for ours, true in placed])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The arcade's map, T_map_world, and a drive back through it."""
    there = drive(arcade.Drive(2), 95)
    T_map_world = arcade.MOUNTING @ invert(there.truth.poses[0])
    return mapped(there.frames, tmp_path_factory.mktemp("site")), T_map_world, drive(WayBack(2), 60)


def test_a_rough_start_pose_facing_the_other_way_holds_at_once_and_is_refined_by_the_walls(site):
    path, T_map_world, back = site
    x_m, y_m = (T_map_world @ back.truth.poses[0] @ invert(arcade.MOUNTING))[:2, 3]
    run = Run(later(back.frames, 100), localising(path, **{"map.start_pose": f"{x_m + 0.2}, {y_m - 0.25}, 3.08"}))
    errors = errors_m(run, back.truth, T_map_world)
    assert len(errors) >= 57
    assert errors.max() < 0.45
    assert errors[-10:].max() < 0.1
    assert len(run.trajectory()) == 60


def test_a_start_pose_that_the_walls_contradict_is_given_up(site, caplog):
    path, _, back = site
    run = Run(later(back.frames[:25], 100), localising(path, **{"map.start_pose": "13, -0.2, 2.3"}))
    assert "contradicts the pose" in caplog.text
    assert run.results[-1].state is State.LOST


def test_a_start_pose_must_be_three_numbers(site):
    with pytest.raises(SpecSlamError, match="three numbers"):
        Run(config=localising(site[0], **{"map.start_pose": "1, 2"}))


@pytest.mark.parametrize("change", ["dim", "half the size", "rolled"])
def test_a_room_is_found_again_and_stays_found(walk, tmp_path, change):
    path, rng, film = mapped(walk.frames, tmp_path), np.random.default_rng(0), filmed(2, False, 60, radius_m=1.05)
    if change == "rolled":
        film = film_of(SimulatedRecording(room(2, False), Rolled(2), 60, 15.0, CAMERA))
    light = np.linspace(0.3, 0.7, 320)[:, None] * [1.1, 0.8, 0.5]
    frames = {
        "dim": (
            replace(f, image=(f.image * light + rng.normal(0, 2, f.image.shape)).clip(0, 255).astype("u1"))
            for f in film.frames
        ),
        "half the size": (resized(frame, (200, 150)) for frame in film.frames),
        "rolled": film.frames,
    }[change]
    run = Run(later(frames, 100), localising(path))
    errors = errors_m(run, film.truth, read_map(path).keyframes["T_map_camera"][0] @ invert(walk.truth.poses[0]))
    assert len(errors) > 30
    assert errors.max() < 0.1
    assert run.results[-1].state is State.TRACKING


@dataclass(frozen=True)
class Rolled(Walk):
    def pose(self, time_s):
        return super().pose(time_s) @ from_twist(np.eye(6)[2] * 1.2)


def test_a_map_stays_bounded_over_a_month_of_changes(tmp_path):
    scene, rng, path, sizes = room(2, False), np.random.default_rng(0), "", []
    for day in range(30):
        scene.surfaces["texture"][WALLS + rng.integers(16, size=2)] = 2 * rng.integers(6, size=2)
        today = replace(
            scene, ambient=0.1 + 0.4 * (day % 2), lights=scene.lights * [1, 1, 1, *[1 - 0.7 * (day % 2)] * 3]
        )
        frames = later(SimulatedRecording(today, Walk(2), 24, 7.5, CAMERA).frames(), 1000 * day)
        run = Run(frames, Config().updated({"map.path": str(path)}))
        assert run.results[-1].state is State.TRACKING
        run.trajectory()
        run.slam.save_map(path := tmp_path / f"{day}.db")
        sizes.append(path.stat().st_size)
    assert sizes[-1] < 1.2 * sizes[14]


def test_two_maps_of_one_room_are_merged_and_two_rooms_are_not(tmp_path):
    lap = filmed(2, False, 105, rate_hz=7.5)
    first, second = mapped(lap.frames[:45], tmp_path / "a"), mapped(lap.frames[30:85], tmp_path / "b")
    spec_slam("merge", first, second, "--out", both := tmp_path / "both.db")
    keyframes = read_map(both).keyframes
    truth = lap.truth.poses[lap.truth.stamps_ns.searchsorted(keyframes["stamp_ns"])]
    assert len(keyframes) == len(read_map(first).keyframes) + len(read_map(second).keyframes)
    assert keyframes["T_map_camera"] == pytest.approx(keyframes["T_map_camera"][0] @ invert(truth[0]) @ truth, abs=0.02)
    assert Run(later(lap.frames[65:80], 100), localising(both)).results[-1].state is State.TRACKING
    assert "exists already" in spec_slam("merge", first, second, "--out", both, status=1).stderr
    other = mapped(filmed(3, False, 60).frames, tmp_path / "c")
    assert "no place in common" in spec_slam("merge", first, other, "--out", tmp_path / "no.db", status=1).stderr


def test_the_last_pose_is_kept_beside_the_map_and_a_damaged_one_is_ignored(walk, tmp_path):
    path = mapped(walk.frames, tmp_path)
    assert LastPose(path).read() is None
    world = Run(later(walk.frames[20:50], 100), localising(path)).backend.map
    LastPose(path).write(world)
    hint = LastPose(path).read()
    assert (hint.pose, hint.is_trusted) == (pytest.approx(world.keyframes["T_map_camera"][-1]), False)
    (tmp_path / "map.db.last_pose").write_text("here")
    assert LastPose(path).read() is None
