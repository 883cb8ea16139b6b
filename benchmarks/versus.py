"""Error and CPU on TUM, EuRoC or KITTI folders with true poses, alone or beside another system.

    python benchmarks/versus.py rgbd_dataset_freiburg1_xyz simulated --flags=--no-imu \\
        --peer 'rgbd_tum ORBvoc.txt TUM1.yaml {folder} {folder}/associations.txt' --peer-file CameraTrajectory.txt

`simulated` is the demo's room. The peer runs in an empty folder, so give whole paths. It must leave a TUM trajectory.
CPU is that of all processes for the whole input, less that for its first 30 frames, less that to decode the images.
"""

import argparse
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import cv2

import spec_slam
from commands import COMMAND
from spec_slam.io.datasets.truth import read_truth
from spec_slam.simulation.recording import demo_recording
from writers import read_trajectory, write_folder

FIRST = 30
LISTS = ("rgb.txt", "depth.txt", "associations.txt", "times.txt", "mav0/cam0/data.csv", "mav0/cam1/data.csv")
STREAMS = (("rgb", "depth"), ("mav0/cam0/data", "mav0/cam1/data"), ("image_0", "image_1"))


def simulated(folder):
    recording = demo_recording()
    recording = replace(recording, camera=recording.camera.resized(848, 480), rate_hz=30.0, frame_count=300)
    recording.truth().write(write_folder(folder, list(recording.frames())) / "groundtruth.txt")
    return folder


def shortened(folder, copy):
    shutil.copytree(folder.resolve(), copy, copy_function=lambda source, link: Path(link).symlink_to(source))
    for file in (copy / name for name in LISTS if (copy / name).exists()):
        lines = file.read_text().splitlines(keepends=True)
        file.unlink()
        file.write_text("".join(lines[: FIRST + sum(line.startswith("#") for line in lines)]))
    return copy


def decoding_ms(folder, is_mono):
    names = next((pair for pair in STREAMS if (folder / pair[0]).is_dir()), ())[: 1 if is_mono else 2]
    total_s = 0
    for files in (sorted((folder / name).iterdir())[::10] for name in names):
        began_s = time.process_time()
        for file in files:
            cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        total_s += (time.process_time() - began_s) / len(files)
    return 1e3 * total_s


def run(command, folder, result):
    """CPU and wall seconds, and the trajectory if there is one."""
    with tempfile.TemporaryDirectory() as scratch:
        before, began_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run(
            [word.replace("{folder}", str(folder)) for word in command], cwd=scratch, check=True, capture_output=True
        )
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        file = Path(scratch, result)
        return cpu_s, time.monotonic() - began_s, read_trajectory(file) if file.exists() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--flags", default="", help="for spec-slam run")
    parser.add_argument("--peer", help="its command, with {folder}")
    parser.add_argument("--peer-file", default="CameraTrajectory.txt")
    arguments = parser.parse_args()
    flags = shlex.split(arguments.flags)
    systems = {"spec-slam": ([*COMMAND, "run", "{folder}", "--out", ".", *flags], "trajectory.txt")}
    systems |= {"peer": (shlex.split(arguments.peer), arguments.peer_file)} if arguments.peer else {}
    for name in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            folder = simulated(Path(scratch, name)) if name == "simulated" else Path(name).resolve()
            start, count = (
                shortened(folder, Path(scratch, "start", folder.name)),
                spec_slam.open_recording(folder).frame_count,
            )
            for system, (command, result) in systems.items():
                run(command, start, result)  # fills the caches
                (cpu_s, wall_s, path), (first_s, *_) = (run(command, each, result) for each in (folder, start))
                cpu_ms = 1e3 * (cpu_s - first_s) / (count - FIRST) - decoding_ms(folder, "mono" in flags)
                error_cm = 100 * path.error_m(read_truth(folder), fit_scale="mono" in flags and "--no-imu" in flags)
                print(f"{folder.name} {system}: {error_cm:.2f} cm, {len(path) / count:.0%} tracked, ", end="")
                print(f"{cpu_ms:.1f} ms of CPU a frame, {count / wall_s:.0f} frames/s with start-up", flush=True)


if __name__ == "__main__":
    main()
