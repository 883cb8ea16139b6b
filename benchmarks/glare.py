"""What the mask is worth.

python benchmarks/glare.py ablation FOLDER...   error in cm on folders that have groundtruth.txt
python benchmarks/glare.py rooms                the same in eight of the simulator's glossy rooms
python benchmarks/glare.py highlights FOLDER    area under the ROC curve on NAME.png and NAME_diffuse.png
"""

import sys
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np

from scenes import area_under_roc
from spec_slam import Config, Slam, open_recording
from spec_slam.io.images import read_image
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.uncertainty.network import UncertaintyNetwork
from writers import read_trajectory

MODES = {"nothing": (False, False), "network": (True, False), "record": (False, True), "both": (True, True)}


def compare(name, frames, truth):
    errors_cm = {}
    for mode, (network, record) in MODES.items():
        with Slam(Config().updated({"mask.network": network, "mask.record": record})) as slam:
            for frame in frames:
                slam.track(frame)
            errors_cm[mode] = round(100 * slam.finish().trajectory.error_m(truth), 3)
    print(name, errors_cm, flush=True)


def ablation(*folders):
    for folder in folders:
        frames = list(open_recording(folder, Config().updated({"input.imu": False})).frames())
        compare(folder.name, frames, read_trajectory(folder / "groundtruth.txt"))


def rooms():
    for seed in range(1, 9):
        recording = SimulatedRecording(room(seed, glossy=True), Walk(seed))
        compare(f"room {seed}", list(recording.frames()), recording.truth())


def highlights(folder):
    for levels in (5, 15, 40):
        areas = []
        for path in sorted(folder.glob("*_diffuse.png")):
            image = read_image(path.with_name(path.name.replace("_diffuse", "")))
            highlight = (image.astype(float) - read_image(path)).mean(2) > levels
            scores = UncertaintyNetwork().predict(image).image(), image.mean(2), image.min(2)
            areas.append([area_under_roc(each, highlight) for each in scores])
        print(f"above {levels} levels: mask, brightness, darkest channel {np.mean(areas, 0).round(3)}")


{"ablation": ablation, "rooms": rooms, "highlights": highlights}[sys.argv[1]](*map(Path, sys.argv[2:]))
