from dataclasses import replace

import numpy as np
import pytest

from scenes import Run, filmed, later, look_alikes
from spec_slam import Config, State
from spec_slam.backend.places import hypotheses
from spec_slam.geometry.poses import from_twist, invert


@pytest.fixture(scope="module")
def lap():
    return filmed(2, False, 105, rate_hz=7.5)


def test_a_kidnapped_camera_that_stands_still_is_placed_within_a_second(lap):
    run, start_ns = Run(lap.frames[:60]), lap.frames[60].stamp_ns
    run.feed(replace(lap.frames[10], stamp_ns=start_ns + step * 33_000_000) for step in range(30))
    assert run.results[60].state is State.LOST
    assert run.results[-1].T_map_camera == pytest.approx(run.results[10].T_map_camera, abs=0.02)


def test_a_sub_map_goes_on_and_is_merged_when_the_two_meet(lap):
    run = Run(lap.frames[:25] + lap.frames[50:])
    assert (run.results[35].state, run.results[35].pose is None) == (State.LOST, False)
    assert run.results[-1].state is State.TRACKING
    assert len(run.trajectory()) >= 77
    assert run.trajectory().error_m(lap.truth) < 0.01


def test_a_recording_that_starts_again_keeps_the_map(walk):
    run = Run(walk.frames * 2)
    assert run.results[-1].T_map_camera == pytest.approx(run.results[59].T_map_camera, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_same_posters_in_another_room_close_no_loop(seed):
    run = Run(look_alikes(seed, frame_count=24))
    assert len(set(run.backend.summary().keyframes["submap"])) > 1
    assert not run.backend.loops


def test_a_loop_on_an_identical_wall_is_undone_when_the_room_proves_to_be_another(caplog, monkeypatch):
    monkeypatch.setattr(hypotheses, "_JOINING_COVERAGE", 0.5)  # lets the false loop through
    run = Run(look_alikes(1, frame_count=45, whole_wall=True))
    assert "undid a loop" in caplog.text
    assert run.results[-1].state is State.LOST
    assert len(set(run.backend.summary().keyframes["submap"])) > 1


@pytest.mark.parametrize("detour", [False, True])
def test_a_false_loop_stays_removable_when_tracking_is_lost(caplog, monkeypatch, detour):
    """On the detour, through a third room, keyframes are culled and rows change."""
    monkeypatch.setattr(hypotheses, "_JOINING_COVERAGE", 0.5)
    frames, run = look_alikes(1, frame_count=45, whole_wall=True), Run()
    for at, frame in enumerate(frames):
        run.feed([frame])
        if run.backend.loops:
            rest = frames[at - 3 :]
            break
    (false_loop,), first_room = run.backend.loops, run.backend.map.keyframes["T_map_camera"][:5].copy()
    if detour:
        for number in range(4):
            run.feed(later(filmed(5, False, 15).frames, 100 + 10 * number))
    run.feed(later([replace(rest[0], image=0 * rest[0].image)], 200))
    run.slam.set_pose(run.backend.map.keyframes["T_map_camera"][run.backend.map.keyframe_row(false_loop[0])])
    assert false_loop in run.backend.loops
    run.feed(later(rest, 300))
    world = run.backend.map
    assert "undid a loop" in caplog.text
    assert false_loop not in run.backend.loops
    assert len(set(world.keyframes["submap"][world.keyframe_rows(np.array(false_loop))])) == 2
    assert world.keyframes["T_map_camera"][:5] == pytest.approx(first_room, abs=0.02)
    assert run.results[-1].state is State.LOST


@pytest.mark.parametrize("shift_m", [0.4, 5.0])
def test_a_hint_holds_at_once_and_gives_way_to_the_view(walk, shift_m, caplog):
    run = Run(walk.frames)
    hint = run.results[10].T_map_camera @ from_twist(np.array([0, 0.2, 0, shift_m, 0, 0]))
    run.slam.set_pose(hint)
    run.feed(later(walk.frames[10:30], 10))
    first = next(result for result in run.results[60:64] if result.T_map_camera is not None)
    assert np.abs(first.T_map_camera - hint).max() < 0.2
    assert first.covariance[3:, 3:].trace() > 0.4
    assert run.results[-1].T_map_camera == pytest.approx(run.results[29].T_map_camera, abs=0.02)
    assert ("contradicts the pose" in caplog.text) == (shift_m > 2)


def test_laps_of_one_room_stop_adding_to_the_map(lap):
    run, sizes = Run(), []
    for number in range(6):
        run.feed(later(lap.frames[:90], 12 * number))
        world = run.backend.map
        sizes.append(
            [
                len(world.keyframes),
                world.landmarks["alive"].sum(),
                len(world.observations_from(np.arange(len(world.keyframes)))),
            ]
        )
    assert (np.array(sizes[-1]) < 1.15 * np.array(sizes[3])).all()
    trajectory = run.trajectory()
    assert len(trajectory) == 540
    assert np.abs(trajectory.poses[-90:] - trajectory.poses[:90]).max() < 0.02


@pytest.mark.parametrize("returns_at", [28, 50])
def test_wheel_odometry_bridges_a_blind_spell(lap, returns_at):
    """The first time the old landmarks are still in view; the second time they are not."""
    frames, wheels, poses = [], np.eye(4), lap.truth.poses
    for index, frame in enumerate(lap.frames[:60]):
        step = invert(poses[max(index - 1, 0)]) @ poses[index]
        step[:3, 3] *= 1.03
        wheels = wheels @ step
        frames.append(
            replace(frame, image=frame.image * np.uint8(not 20 <= index < returns_at), T_wheels_camera=wheels)
        )
    run = Run(frames)
    assert {result.state for result in run.results[20:returns_at]} == {State.COASTING}
    assert run.results[-1].state is State.TRACKING
    errors_m = run.live_errors_m(lap.truth)
    sigmas_m = np.sqrt([result.covariance[3:, 3:].trace() for result in run.results])
    assert len(errors_m) == 60
    assert errors_m.max() < 0.08
    assert (errors_m[20:returns_at] < 3 * sigmas_m[20:returns_at]).all()
    odometry = np.array([result.pose.T_odom_camera for result in run.results])
    steps = np.linalg.inv(odometry[:-1]) @ odometry[1:] - np.linalg.inv(poses[:59]) @ poses[1:60]
    assert np.abs(steps).max() < 0.01


def test_the_covariance_is_of_the_size_of_the_error():
    films, medians = [filmed(seed, False, 60, rate_hz=7.5) for seed in (2, 3, 4)], []
    for film in films:
        run = Run(film.frames, Config().updated({"tracking.calibration_error": 0.0}))  # the simulator's is exact
        ratios = run.live_errors_m(film.truth)[1:] / np.sqrt([r.covariance[3:, 3:].trace() for r in run.results[1:]])
        assert ratios.max() < 3
        medians.append(np.median(ratios))
    assert 0.2 < np.exp(np.log(medians).mean()) < 1.2
