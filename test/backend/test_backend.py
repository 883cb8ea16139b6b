from dataclasses import replace

import numpy as np
import pytest

from scenes import Run, filmed
from spec_slam import Config
from spec_slam.backend.backend import Backend
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import from_twist, invert
from spec_slam.types.messages import Keyframe, MapUpdate
from spec_slam.types.trajectory import Trajectory


@pytest.fixture(scope="module")
def lap():
    return filmed(2, False, 105, rate_hz=7.5)


def odometry_keyframes(frames):
    tracker = Tracker(Config())
    return [keyframe for frame in frames if (keyframe := tracker.track(frame).keyframe)]


def keyframe_error_m(backend, truth):
    keyframes = backend.summary().keyframes
    return Trajectory(keyframes["stamp_ns"], keyframes["T_map_camera"]).error_m(truth)


def test_bundle_adjustment_repairs_disturbed_keyframes(walk):
    rng, backend = np.random.default_rng(0), Backend(Config())
    for keyframe in odometry_keyframes(walk.frames):
        backend.process(replace(keyframe, T_odom_camera=keyframe.T_odom_camera @ from_twist(rng.normal(0, 0.002, 6))))
    backend.finish()
    assert keyframe_error_m(backend, walk.truth) < 0.005


def test_a_loop_takes_out_drift(lap):
    """Every landmark is forgotten on leaving the view, and a blind step halfway round bends the map."""
    keyframes, errors_m = odometry_keyframes(lap.frames[:45]), {}
    tracker = Tracker(Config(), first_id=10**6)
    tracker.start_at(keyframes[-1].T_odom_camera @ from_twist(np.array([0, 0.08, 0, 0.1, 0, 0])))
    rest = (tracker.track(frame).keyframe for frame in lap.frames if frame.stamp_ns >= keyframes[-1].stamp_ns)
    rest = [replace(keyframe, segment=0, records=keyframe.records[:0]) for keyframe in rest if keyframe]
    keyframes += [replace(rest[0], covariance=0.05**2 * np.eye(6)), *rest[1:]]
    for close_loops in (False, True):
        backend = Backend(Config().updated({"backend.close_loops": close_loops}))
        for keyframe in keyframes:
            backend.process(keyframe)
        assert (len(backend.finish().loops) > 0) == close_loops
        errors_m[close_loops] = keyframe_error_m(backend, lap.truth)
    assert errors_m[True] < min(0.01, 0.3 * errors_m[False])


def test_odometry_never_jumps_while_the_map_is_corrected(lap):
    poses = np.array([result.pose.T_odom_camera for result in Run(lap.frames).results])
    for ours, true, ours_next, true_next in zip(poses, lap.truth.poses, poses[1:], lap.truth.poses[1:], strict=False):
        assert np.abs(invert(ours) @ ours_next - invert(true) @ true_next).max() < 0.02


def test_a_second_lap_reuses_the_map(lap):
    run = Run(lap.frames[:90])
    first = run.backend.summary().landmarks
    run.feed(replace(frame, stamp_ns=frame.stamp_ns + 12 * 10**9) for frame in lap.frames[:90])
    assert run.backend.summary().landmarks < 1.6 * first


def test_messages_survive_as_bytes(walk):
    keyframe = odometry_keyframes(walk.frames[:1])[0]
    for message, kind in ((keyframe, Keyframe), (Backend(Config()).process(keyframe), MapUpdate)):
        copy = kind.from_bytes(message.to_bytes())
        assert all(np.array_equal(value, getattr(copy, name)) for name, value in vars(message).items())
