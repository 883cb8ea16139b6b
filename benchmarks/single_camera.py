"""A single camera's surveys.

python benchmarks/single_camera.py depth FOLDER...   depth from colour alone, against the RGB-D folder's own
python benchmarks/single_camera.py lens FOLDER...    without its calibration: focal length and error, against with it
"""

import sys
from dataclasses import replace
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()

import numpy as np

from spec_slam import Config, Slam, calibrated, go_back, open_recording
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.snapshots import take_snapshot
from spec_slam.io.calibration import Calibration
from spec_slam.io.datasets.folder import ImageFolder
from spec_slam.io.datasets.truth import read_truth
from spec_slam.io.datasets.tum import read_tum
from spec_slam.mappers.dense.multi_view import inverse_depths

CONFIG = Config().updated({"input.sensor": "mono", "input.imu": False})


def surveyed(recording, config):
    recording = calibrated(recording, config)
    with Slam(config) as slam:
        for frame in recording.frames():
            slam.track(frame)
        go_back(slam, recording)
        return slam.finish()


def depth(folder):
    cache = surveyed(open_recording(folder, CONFIG), CONFIG.updated({"map.pictures": True})).contents.snapshots
    found = {cache.snapshots[key].stamp_ns: inverse for key, inverse in inverse_depths(cache)}
    frames = (frame for frame in open_recording(folder).frames() if frame.stamp_ns in found)
    sensed = {
        f.stamp_ns: take_snapshot(PreparedFrame(f, None, SensorNoise(), 10.0)).inverse_depth_per_m() for f in frames
    }
    ours, true = (np.array([each[stamp_ns][::4, ::4] for stamp_ns in sensed]) for each in (found, sensed))
    both = (ours > 0) & (true > 0)
    share, ours, true = both.sum() / (true > 0).sum(), 1 / ours[both], 1 / true[both]
    ours *= np.median(true / ours)
    print(
        f"{folder.name}: AbsRel {np.mean(np.abs(ours / true - 1)):.3f},",
        f"RMSE {np.sqrt(np.mean((ours - true) ** 2)):.2f} m,",
        f"delta < 1.25 {np.mean(np.maximum(ours / true, true / ours) < 1.25):.3f},",
        f"on {share:.0%} of the sensor's pixels",
    )


def lens(folder):
    layout, truth = read_tum(folder, None), read_truth(folder)
    layouts = layout, replace(layout, calibration=Calibration("a guess"))
    given, found = (surveyed(ImageFolder(folder, each, CONFIG.input), CONFIG) for each in layouts)
    errors = (
        f"{100 * each.trajectory.error_m(truth, True):.2f} cm on {each.summary['tracked']}" for each in (found, given)
    )
    ratio = found.camera.fx / layout.calibration.intrinsics[0]
    print("{}: focal length {:+.1%}; {} frames, and calibrated {}".format(folder.name, ratio - 1, *errors))


for name in sys.argv[2:]:
    {"depth": depth, "lens": lens}[sys.argv[1]](Path(name))
