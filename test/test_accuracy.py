"""Accuracy on real sequences, from several starting frames. benchmarks/gate.py sees smaller changes than these do."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from scenes import Run
from sequences import unpacked
from spec_slam import Config, open_recording
from spec_slam.io.datasets.truth import read_truth

FRAMES, STARTS = 240, (0, 5, 11)  # each limit is 1.3 times the error that 0.2.0 has


@pytest.mark.parametrize(
    ("name", "sensor", "limit_cm"),
    [
        ("rgbd_dataset_freiburg1_xyz", "rgbd", 0.48),
        ("rgbd_dataset_freiburg1_xyz", "mono", 0.47),
        ("rgbd_dataset_freiburg1_rpy", "rgbd", 1.9),
        ("hololens_flat", "rgbd", 2.9),
        ("euroc_mh01_start", "stereo", 0.5),
    ],
)
def test_the_error_on_a_real_sequence(real_data, tmp_path, name, sensor, limit_cm):
    folder = unpacked(real_data / "sequences" / name, tmp_path / name, FRAMES)
    frames = list(open_recording(folder, Config().updated({"input.sensor": sensor})).frames())
    paths, truth = [Run(frames[start:]).trajectory() for start in STARTS], read_truth(folder)
    errors_cm = [100 * path.error_m(truth, fit_scale=sensor == "mono") for path in paths]
    assert np.exp(np.log(errors_cm).mean()) < limit_cm
    assert np.median([len(path) + start for path, start in zip(paths, STARTS, strict=True)]) > 0.95 * FRAMES


def test_the_gate_tells_a_worse_estimator_from_noise():
    spec = importlib.util.spec_from_file_location("gate", Path(__file__).parents[1] / "benchmarks/gate.py")
    spec.loader.exec_module(gate := importlib.util.module_from_spec(spec))
    rng = np.random.default_rng(0)

    def figures(error=1.0, tracked=1.0):
        return np.dstack([error * rng.lognormal(0, 0.2, (9, 5)), np.full((9, 5), tracked), np.ones((9, 5))])

    assert sum(gate.is_worse(figures(), figures()) for _ in range(40)) <= 2
    assert all(gate.is_worse(figures(), figures(error=1.3)) for _ in range(10))
    assert gate.is_worse(figures(), figures(error=0.5, tracked=0.9))
