"""How maps hold up, in simulated rooms: python benchmarks/maps.py laps|large|look_alikes|kills"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np

from scenes import Run, filmed, later, look_alikes
from spec_slam import Config, Slam, State
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.map_file import MapWriter, read_map
from writers import write_folder


def lap():
    return filmed(2, False, 180).frames


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def timed_lap(slam, number):
    frames, began_s, spent_s = later(lap(), 12 * number), time.perf_counter(), time.process_time()
    tracked = [slam.track(frame).state is State.TRACKING for frame in frames]
    frame_ms = 1e3 * (time.perf_counter() - began_s) / len(tracked)
    tracker_ms = 1e3 * (time.process_time() - spent_s) / len(tracked)
    memory_mb = [round(resident_mb(pid)) for pid in (os.getpid(), slam._backend._process.pid)]
    return f"{frame_ms:.2f} ms a frame ({tracker_ms:.2f} tracking), {np.mean(tracked):.1%} tracked, {memory_mb} MB"


def laps(scratch):
    with Slam(out=scratch) as slam:
        for number in range(1, 51):
            figures = timed_lap(slam, number)
            if number % 5 == 0:
                print(f"lap {number}: {figures}", flush=True)


def tiled(room, keyframes):
    """Copies of the room in a row, each with other descriptors."""
    world, rng = Map(), np.random.default_rng(0)
    for copy in range(-(-keyframes // len(room.keyframes))):
        columns = {
            name: {key: column.copy() for key, column in table.columns()} for name, table in room.tables().items()
        }
        for table, name, offset in (
            ("keyframes", "id", copy * 10**6),
            ("landmarks", "id", copy * 10**6),
            ("landmarks", "host", len(world.keyframes)),
            ("observations", "keyframe", len(world.keyframes)),
            ("observations", "landmark", len(world.landmarks)),
            ("edges", "first", len(world.keyframes)),
            ("edges", "second", len(world.keyframes)),
        ):
            columns[table][name] += offset
        columns["keyframes"]["T_map_camera"][:, 0, 3] += 10 * copy
        columns["landmarks"]["position_m"][:, 0] += 10 * copy
        columns["landmarks"]["descriptor"] ^= rng.integers(2**63, size=4, dtype=np.uint64) * np.uint64(copy > 0)
        for name, table in world.tables().items():
            table.append(len(room.tables()[name]), **columns[name])
    return world


def large(scratch):
    room = Run(lap()).backend.map
    for keyframes in (1, 5000):
        world, path = tiled(room, keyframes), scratch / f"{keyframes}.db"
        MapWriter(path).save(world)
        print(f"{len(world.keyframes)} keyframes, {len(world.landmarks)} landmarks, {path.stat().st_size / 1e6:.0f} MB")
        del world
        began_s = time.perf_counter()
        with Slam(Config().updated({"map.path": str(path)}), scratch / "out") as slam:
            print(f"  started and loaded in {time.perf_counter() - began_s:.1f} s")
            for number in range(3):
                print(f"  lap {number + 1}: {timed_lap(slam, number)}", flush=True)
    print(f"back end's peak: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")


def false_loops(_):
    for whole_wall in (False, True):
        runs = (Run(look_alikes(seed, 60, whole_wall)) for seed in range(40, 60))
        joined = [
            (State.TRACKING in {each.state for each in run.results[61:]}, run.results[-1].state is State.TRACKING)
            for run in runs
        ]
        ever, still = np.sum(joined, axis=0)
        print(
            f"same {'wall' if whole_wall else 'posters'}: {ever} of 20 were joined; {still} stayed so",
            flush=True,
        )


def kills(scratch):
    """Both processes are killed at a random moment. A named pipe tells how far the run had read."""
    frames = lap()[::2]
    folder, lost_s = write_folder(scratch / "walk", frames), []
    for number, index in enumerate(np.random.default_rng(0).integers(10, len(frames), 20)):
        gate, out = folder / f"rgb/{index}.png", scratch / str(number)
        gate.rename(scratch / "held.png")
        os.mkfifo(gate)
        process = subprocess.Popen(
            [sys.executable, "-m", "spec_slam", "run", folder, "--out", out], stderr=subprocess.DEVNULL
        )
        with gate.open("wb"):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for pid in (*children, process.pid):
                os.kill(int(pid), signal.SIGKILL)
        process.wait()
        (scratch / "held.png").replace(gate)
        lost_s.append(1e-9 * (frames[index].stamp_ns - read_map(out / "map.db").keyframes["stamp_ns"].max()))
    print(f"all 20 maps opened; the most that one lacked is {max(lost_s):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"laps": laps, "large": large, "look_alikes": false_loops, "kills": kills}[sys.argv[1]](Path(folder))
