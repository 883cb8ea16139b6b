"""Real RGB-D sequences, made harder: python benchmarks/harder.py FOLDER..."""

import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

from spec_slam.core.frugality import be_frugal

be_frugal()

import cv2
import numpy as np

import spec_slam
from spec_slam.sources.truth import read_truth

rng = np.random.default_rng(0)
PATTERN = cv2.resize(rng.integers(0, 256, (40, 14, 3), np.uint8), None, fx=12, fy=12, interpolation=cv2.INTER_NEAREST)


def halved(frame, _):
    size = frame.camera.width // 2, frame.camera.height // 2
    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
    depth_m = cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return replace(frame, image=image, depth_m=depth_m, camera=frame.camera.resized(*size))


def darkened(frame, _):
    """To a fifth, with noise of two grey levels."""
    noise = 2 * rng.standard_normal((*frame.image.shape[:2], 1), np.float32)
    return replace(frame, image=np.clip(frame.image / np.float32(5) + noise, 0, 255).astype(np.uint8))


def holed(frame, number):
    """Two thirds of the depth is missing, in patches that move each second."""
    blobs = cv2.resize(np.random.default_rng(number // 30).normal(size=(4, 5)), frame.depth_m.shape[::-1])
    return replace(frame, depth_m=frame.depth_m * (blobs > np.quantile(blobs[::8, ::8], 2 / 3)))


def crossed(frame, number):
    """A richly patterned board, a quarter of the view wide, keeps passing at 0.7 m."""
    image, depth_m, (height, width) = frame.image.copy(), frame.depth_m.copy(), frame.depth_m.shape
    columns = np.arange(PATTERN.shape[1]) + 6 * number % (2 * width) - width
    shown = (columns >= 0) & (columns < width)
    image[: len(PATTERN), columns[shown]], depth_m[: len(PATTERN), columns[shown]] = PATTERN[:height, shown], 0.7
    return replace(frame, image=image, depth_m=depth_m)


for folder in map(Path, sys.argv[1:]):
    for name, change, step in (
        ("every third frame", None, 3),
        *((each.__name__, each, 1) for each in (halved, darkened, holed, crossed)),
    ):
        with spec_slam.Slam() as slam:
            for number, frame in enumerate(islice(spec_slam.open_recording(folder).frames(), 0, None, step)):
                slam.track(change(frame, number) if change else frame)
            results = slam.finish()
        error_cm, share = 100 * results.trajectory.error_m(read_truth(folder)), len(results.trajectory) / (number + 1)
        print(f"{folder.name}, {name}: {error_cm:.2f} cm, {share:.0%} tracked", flush=True)
