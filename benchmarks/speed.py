"""What each feature costs through each interface, in a simulated room: python benchmarks/speed.py rigs|features|gopro

rigs       every rig at three sizes, from Python, as a command on a bag, and through the nodes at 30 Hz
features   starting, short and long runs, saving, loading and the mappers
gopro      a 2.7K video
"""

import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spec_slam.runtime.process import configure_process

configure_process()
sys.path.append(str(Path(__file__).parents[1] / "test/support"))


from commands import spec_slam
from gopro_clips import write_clip, write_lens
from nodes import through_nodes
from scenes import resized
from spec_slam import Camera, Config, Slam
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room
from writers import BagWriter

CAMERA, RATE_HZ, FRAMES, FIRST = Camera(1280, 720, 900.0, 900.0, 639.5, 359.5), 30.0, 150, 30
SIZES = (424, 240), (848, 480), (1280, 720)


def filmed(sensor, size):
    walk = SimulatedRecording(room(8, glossy=True), Walk(8), FRAMES, RATE_HZ, CAMERA.resized(*size))
    return list(replace(walk, sensor=sensor, has_imu=True).frames())


def to_and_fro(frames, times):
    both_ways = (frames + frames[::-1]) * times
    stamps_ns = (frames[0].stamp_ns + round(at * 1e9 / RATE_HZ) for at in range(times * len(frames)))
    return [replace(frame, stamp_ns=stamp_ns, imu=None) for stamp_ns, frame in zip(stamps_ns, both_ways, strict=False)]


def as_bag(path, frames):
    with BagWriter(path, "mcap") as bag:
        (bag.stereo if frames[0].right else bag.frames)(frames)
    return bag.path


def python_ms(frames):
    """CPU a frame in the tracker and the back end, once both have started."""
    with Slam() as slam:
        clock, spent_s = Path(f"/proc/{slam._backend._process.pid}/schedstat"), []
        for part in (frames[:FIRST], frames[FIRST:]):
            for frame in part:
                slam.track(frame)
            spent_s.append(time.process_time() + 1e-9 * int(clock.read_text().split()[0]))
    return 1e3 * (spent_s[1] - spent_s[0]) / (len(frames) - FIRST)


def command_ms(path, count, out, *flags):
    """CPU a frame, with reading and decoding. A short run's is taken off, to leave out the start."""
    spent_s = []
    for frames in (FIRST, count, FIRST):
        spec_slam("run", path, "--out", out, "--max-frames", frames, *flags)
        spent_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return 1e3 * (2 * spent_s[1] - spent_s[0] - spent_s[2]) / (count - FIRST)


@contextmanager
def stopwatch(name):
    began_s = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - began_s:.2f} s", flush=True)


def rigs(_):
    for sensor in ("rgbd", "stereo", "mono"):
        film = filmed(sensor, SIZES[-1])
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                frames, out = [resized(frame, size) for frame in film], Path(folder)
                bag, blind = as_bag(out / "bag", to_and_fro(frames, 3)), to_and_fro(frames, 1)
                print(f"{sensor} {size}\n  Python: {python_ms(blind):.1f} ms of CPU, with IMU {python_ms(frames):.1f}")
                print(f"  command: {command_ms(bag, 3 * FRAMES, out / 'run', '--sensor', sensor):.1f} ms")
                print(f"  nodes: {through_nodes(bag, out, settings={'input.sensor': sensor})}", flush=True)


def features(scratch):
    frames = filmed("rgbd", SIZES[1])
    for times in (1, 10):
        run = to_and_fro(frames, times)
        bag, out = as_bag(scratch / f"bag{times}", run), scratch / f"out{times}"
        print(f"{len(run)} frames\n  Python: {python_ms(run):.1f} ms of CPU")
        print(f"  command: {command_ms(bag, len(run), out):.1f} ms")
        for flags in (("--max-frames", 1), (), ("--dense",), ("--objects",)):
            with stopwatch(f"  run {' '.join(map(str, flags))}"):
                spec_slam("run", bag, "--out", out, *flags)
        with stopwatch("  run --localize"):
            spec_slam("run", bag, "--out", scratch / "again", "--map", out / "map.db", "--localize")
        with stopwatch("  Python: start and load"):
            slam = Slam(Config().updated({"map.path": str(out / "map.db")}))
        with slam, stopwatch("  Python: save"):
            slam.save_map(scratch / f"copy{times}.db")
    for mappers in ((), ("dense",), ("objects",)):
        with tempfile.TemporaryDirectory() as folder:
            print(f"  nodes {' '.join(mappers)}: {through_nodes(bag, Path(folder), mappers)}", flush=True)


def gopro(scratch):
    frames = [resized(frame, (2704, 1520)) for frame in filmed("mono", SIZES[-1])]
    clip, lens = write_clip(scratch / "clip.mp4", frames, rate=30), write_lens(scratch / "lens.yaml", frames[0].camera)
    print(f"{8e-6 * clip.stat().st_size * RATE_HZ / FRAMES:.0f} Mbit/s")
    print(f"command: {command_ms(clip, FRAMES, scratch / 'run', '--calibration', lens):.1f} ms of CPU a frame")
    print(f"nodes: {through_nodes(clip, scratch, settings={'input.sensor': 'mono', 'input.calibration': lens})}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"rigs": rigs, "features": features, "gopro": gopro}[sys.argv[1]](Path(temporary))
