from dataclasses import replace

import numpy as np
import pytest

from scenes import CAMERA, Run, film_of, filmed, with_rig
from spec_slam import Camera, Config, State
from spec_slam.backend.backend import Backend
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import from_twist, invert, scaled
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room

FISHEYE = Camera(320, 240, 150.0, 150.0, 159.5, 119.5, (0.06, 0.04, -0.04, 0.015), fisheye=True)


def alone(frames):
    return [replace(frame, depth_m=None) for frame in frames]


def test_a_single_camera_tracks_from_its_first_frame_and_admits_its_scale(walk):
    run = Run(alone(walk.frames))
    assert run.results[0].state is State.INITIALISING
    assert len(run.trajectory()) == 60
    assert run.trajectory().error_m(walk.truth, fit_scale=True) < 0.02
    assert not any(result.is_metric for result in run.results)


class Moves(Walk):
    """Turns on the spot for `still_s`, and then also travels."""

    still_s, velocity_m_s = 0.0, np.array([0.4, 0, 0.1])

    def pose(self, time_s):
        turn = from_twist(np.array([0, 0.12 * time_s, 0, 0, 0, 0]))
        return (
            super().pose(0) @ from_twist(np.append([0, 0, 0], self.velocity_m_s * max(time_s - self.still_s, 0))) @ turn
        )


def test_pure_rotation_is_waited_out(monkeypatch):
    monkeypatch.setattr(Moves, "still_s", 1.4)
    film = film_of(SimulatedRecording(room(2, False), Moves(2), 45, 15.0, CAMERA, sensor="mono"))
    run = Run(film.frames)
    assert {result.state for result in run.results[:21]} == {State.INITIALISING}
    assert run.trajectory().error_m(film.truth, fit_scale=True) < 0.01


def test_a_single_plane_starts_a_true_map():
    scene = room(2, False)
    scene.surfaces["texture"], scene.surfaces["texture_contrast"] = 0, 1
    floor_only = replace(scene, surfaces=scene.surfaces[:WALLS])
    film = film_of(SimulatedRecording(floor_only, Moves(2, look_down_rad=1.1), 25, 15.0, CAMERA, sensor="mono"))
    poses, truth = Run(film.frames).trajectory().poses, film.truth.poses
    assert (invert(poses[0]) @ poses[-1])[:3, :3] == pytest.approx((invert(truth[0]) @ truth[-1])[:3, :3], abs=0.01)


def test_a_loop_corrects_a_single_cameras_scale():
    """Odometry's unit shrinks by a tenth halfway round."""
    lap, tracker, backend = filmed(2, False, 105, rate_hz=7.5), Tracker(Config()), Backend(Config())
    bent = 1.0
    for index, frame in enumerate(alone(lap.frames)):
        if keyframe := tracker.track(frame).keyframe:
            world = backend.map
            if index >= 40 and bent > 0.9:
                rows = np.arange(len(world.keyframes))[-8:]
                poses = world.keyframes["T_map_camera"][rows]
                world.move_keyframes(rows, poses[0] @ scaled(invert(poses[0]) @ poses, 0.97), 0.97)
                bent = world.keyframes["scale"][-1]
            tracker.apply(backend.process(keyframe))
    keyframes = backend.finish().keyframes
    assert bent < 0.9
    assert backend.loops
    assert type(lap.truth)(keyframes["stamp_ns"], keyframes["T_map_camera"]).error_m(lap.truth, fit_scale=True) < 0.01


@pytest.mark.parametrize("wet", [False, True])
def test_the_cameras_height_gives_the_scale(wet):
    scene = room(2, False)
    floor = {"texture": 0, "texture_contrast": 1, "reflectance": 0.2 * wet, "roughness": 0.02, "dry_share": 0.5}
    for name, value in floor.items():
        scene.surfaces[name][4] = value
    film = film_of(SimulatedRecording(scene, Walk(2, look_down_rad=0.45), 60, 15.0, CAMERA, sensor="mono"))
    run = Run(film.frames, Config().updated({"tracking.camera_height_m": 1.3}))
    assert run.results[-1].is_metric
    assert run.trajectory().length_m == pytest.approx(film.truth.length_m, rel=0.04)
    steps_m = np.linalg.norm(
        np.diff([result.T_odom_camera[:3, 3] for result in run.results if result.pose], axis=0), axis=1
    )
    assert steps_m.max() < 0.07


@pytest.mark.parametrize("rectified", [True, False])
def test_stereo(rectified):
    rig = {} if rectified else {"T_left_right": from_twist(np.array([0.02, -0.03, 0.015, 0.1, 0.01, -0.005]))}
    camera = CAMERA if rectified else replace(CAMERA, distortion=(-0.25, 0.08, 0.002, -0.001))
    film = film_of(SimulatedRecording(room(2, False), Walk(2), 30, 15.0, camera, sensor="stereo", **rig))
    run = Run(film.frames)
    assert all(result.is_metric for result in run.results)
    assert run.trajectory().error_m(film.truth) < 0.007


@pytest.mark.parametrize("sensor", ["rgbd", "stereo", "mono"])
def test_fisheye(sensor):
    film = with_rig(sensor, 30, FISHEYE)
    trajectory = Run(film.frames).trajectory()
    assert len(trajectory) == 30
    assert trajectory.error_m(film.truth, fit_scale=sensor == "mono") < 0.008


def test_a_known_readout_time_undoes_rolling_shutter():
    recording = SimulatedRecording(room(8, False), Walk(8, sway_rad=0.25), 45, 30.0, CAMERA, readout_s=0.03)
    film = film_of(recording)
    known, ignored = (Run(film.frames, Config().updated({"tracking.readout_ms": ms})).trajectory() for ms in (30, 0))
    assert known.error_m(film.truth) < min(0.006, 0.7 * ignored.error_m(film.truth))
