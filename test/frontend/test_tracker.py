from dataclasses import replace

import cv2
import numpy as np
import pytest

from scenes import CAMERA, Run, filmed
from spec_slam import State


def states(run):
    return [result.state for result in run.results]


def test_every_frame_is_tracked_to_millimetres(walk):
    run = Run(walk.frames)
    assert set(states(run)) == {State.TRACKING}
    assert run.trajectory().error_m(walk.truth) < 0.006
    assert run.live_errors_m(walk.truth).max() < 0.03


def test_furnished_rooms_are_tracked_to_a_millimetre():
    """The other tests' room is so bare that rounding alone moves its error between 2.5 and 5 mm."""
    films = [filmed(seed, False, 60) for seed in (1, 3, 8)]
    assert np.mean([Run(film.frames).trajectory().error_m(film.truth) for film in films]) < 0.0012


def test_lens_distortion_is_honoured():
    film = filmed(2, False, 30, replace(CAMERA, distortion=(-0.25, 0.08, 0.002, -0.001)))
    error_m = Run(film.frames).trajectory().error_m(film.truth)
    ignored = Run([replace(frame, camera=CAMERA) for frame in film.frames]).trajectory()
    assert error_m < min(0.006, 0.5 * ignored.error_m(film.truth))


def blurred(frame, _):
    return replace(frame, image=cv2.blur(frame.image, (11, 3)))


def flickering(frame, index):
    return replace(frame, image=cv2.convertScaleAbs(frame.image, alpha=0.6 if index % 2 else 1.2, beta=10))


def without_depth(frame, index):
    return replace(frame, depth_m=[None, *(np.full((240, 320), x, np.float32) for x in (0, np.nan, np.inf))][index % 4])


@pytest.mark.parametrize("spoil", [blurred, flickering, without_depth])
def test_tracking_survives_a_bad_second(walk, spoil):
    run = Run(spoil(frame, index) if 20 <= index < 35 else frame for index, frame in enumerate(walk.frames))
    assert set(states(run)) == {State.TRACKING}
    assert run.trajectory().error_m(walk.truth) < 0.015


def test_a_sudden_turn_is_followed(walk):
    run = Run(walk.frames[:10] + walk.frames[16::7])
    assert set(states(run)) == {State.TRACKING}
    assert run.trajectory().error_m(walk.truth) < 0.01


@pytest.mark.parametrize("level", [0, 255, "noise"])
def test_blind_frames_are_lost_and_then_recovered(walk, level):
    rng, shape = np.random.default_rng(0), walk.frames[0].image.shape
    frames = list(walk.frames[:45])
    for index in range(20, 26):
        image = rng.integers(0, 256, shape, np.uint8) if level == "noise" else np.full(shape, level, np.uint8)
        frames[index] = replace(frames[index], image=image)
    run = Run(frames)
    assert states(run)[20:26] == [State.LOST] * 6
    assert states(run)[-1] is State.TRACKING
    assert run.live_errors_m(walk.truth).max() < 0.05


def test_nothing_starts_without_depth(walk):
    run = Run([replace(frame, depth_m=0 * frame.depth_m) for frame in walk.frames[:3]] + walk.frames[3:6])
    assert states(run) == [State.INITIALISING] * 3 + [State.TRACKING] * 3


def test_faulty_stamps_are_dropped(walk):
    first, second, third, fourth = walk.frames[:4]
    run = Run([first, second, second, replace(third, stamp_ns=0), first, third, fourth])
    assert states(run) == [State.TRACKING] * 2 + [State.DROPPED] * 3 + [State.TRACKING] * 2
