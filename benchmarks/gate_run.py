"""One run for gate.py, with whichever spec_slam is on the path. Prints the error, the share tracked and CPU."""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")

import json
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from scipy.spatial.transform import Rotation

import spec_slam

FIRST = 30  # frames, whose CPU is start-up


def read_truth(folder):
    rows = np.loadtxt(folder / "groundtruth.txt")
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rows[:, 4:]).as_matrix(), rows[:, 1:4]
    return spec_slam.Trajectory((1e9 * rows[:, 0]).astype(np.int64), poses)


def back_end_s():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def run(case, start):
    name, *options = case.split(":")
    sensor = next((each for each in options if each != "imu"), "")
    config = spec_slam.Config().updated({"input.sensor": sensor, "input.imu": "imu" in options})
    recording, cpu_s = spec_slam.open_recording(name, config), 0.0
    with spec_slam.Slam(config) as slam:
        for count, frame in enumerate(islice(recording.frames(), start, None), 1):
            began_s = time.process_time()
            slam.track(frame)
            cpu_s = -back_end_s() if count == FIRST else cpu_s + time.process_time() - began_s
        trajectory = slam.finish().trajectory
        cpu_s += back_end_s()
    truth = read_truth(Path(name))
    error_m = trajectory.error_m(truth, fit_scale=recording.sensor == "mono" and "imu" not in options)
    return min(error_m, truth.length_m), len(trajectory) / count, 1e3 * cpu_s / (count - FIRST)


def warm_up():
    """Compiles the kernels, on a textured wall."""
    wall = np.random.default_rng(0).integers(0, 256, (40, 120), np.uint8).repeat(6, 0).repeat(6, 1)
    camera, T_left_right = spec_slam.Camera(320, 240, 250.0, 250.0, 159.5, 119.5), np.eye(4)
    T_left_right[0, 3] = 0.1
    for depth_m in (np.ones((240, 320), np.float32), None):
        with spec_slam.Slam() as slam:
            for step in range(40):
                left, right = (wall[:, 4 * step + shift :][:, :320].copy() for shift in (0, 25))
                right = spec_slam.RightImage(right, camera, T_left_right) if depth_m is None else None
                slam.track(spec_slam.Frame(1 + step * 33_000_000, left, depth_m, camera, right=right))
            slam.finish()


print(json.dumps(warm_up() if sys.argv[1] == "--warm-up" else run(sys.argv[1], int(sys.argv[2]))))
