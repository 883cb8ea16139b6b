"""Real RGB-D sequences, made harder: python benchmarks/harder.py FOLDER...

Each is run from its first, second and third frame. Figures are the error, and the share of frames tracked.
"""

import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import cv2
import numpy as np

import scenes
import spec_slam
from spec_slam.io.datasets.truth import read_truth

STARTS = 0, 1, 2


def halved(frame, _):
    return scenes.resized(frame, (frame.camera.width // 2, frame.camera.height // 2))


def darkened(frame, number):
    """To a fifth, with noise of two grey levels."""
    noise = 2 * np.random.default_rng(number).standard_normal((*frame.image.shape[:2], 1), np.float32)
    return replace(frame, image=np.clip(frame.image / np.float32(5) + noise, 0, 255).astype(np.uint8))


def holed(frame, number):
    """Two thirds of the depth is missing, in patches that move each second."""
    blobs = cv2.resize(np.random.default_rng(number // 30).normal(size=(4, 5)), frame.depth_m.shape[::-1])
    return replace(frame, depth_m=frame.depth_m * (blobs > np.quantile(blobs[::8, ::8], 2 / 3)))


def crossed(frame, number):
    """A patterned board keeps passing."""
    return scenes.crossed(frame, 6 * number % (2 * frame.camera.width) - frame.camera.width)


def trial(folder, change, step, start):
    with spec_slam.Slam() as slam:
        for number, frame in enumerate(islice(spec_slam.open_recording(folder).frames(), start, None, step)):
            slam.track(change(frame, number) if change else frame)
        trajectory = slam.finish().trajectory
    return f"{100 * trajectory.error_m(read_truth(folder)):.2f} cm, {len(trajectory) / (number + 1):.0%}"


for folder in map(Path, sys.argv[1:]):
    for name, change, step in (
        ("every third frame", None, 3),
        *((each.__name__, each, 1) for each in (halved, darkened, holed, crossed)),
    ):
        print(f"{folder.name}, {name}: {'; '.join(trial(folder, change, step, at) for at in STARTS)}", flush=True)
