"""Recordings and drivers.

python benchmarks/inputs.py containers FOLDER   the error of one TUM-layout folder, rewritten in each kind of file
python benchmarks/inputs.py memory              what reading a small and a 10 GB bag takes
python benchmarks/inputs.py drivers             CPU of each driver's work at 640x480 and 30 Hz
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from threading import Event, Thread

from spec_slam.runtime.process import configure_process

configure_process()
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import rclpy
from sensor_msgs.msg import Image, Imu

from commands import spec_slam
from gopro_clips import write_clip, write_lens
from graph import Graph
from scenes import CAMERA, T_COLOUR_DEPTH, with_rig
from software_camera import SoftwareCamera
from spec_slam import Config, open_recording
from spec_slam.io.realsense.live import live_frames
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.ros.transport.camera_output import CameraOutput
from writers import read_trajectory, write_bag

VGA = CAMERA.resized(640, 480)


def containers(scratch, folder):
    frames, truth = list(open_recording(folder).frames()), read_trajectory(folder / "groundtruth.txt")
    for name, write in {
        "folder": lambda: folder,
        "ROS 1": lambda: write_bag(scratch / "one", frames, "ros1"),
        "sqlite3": lambda: write_bag(scratch / "two", frames, "sqlite3"),
        "MCAP, JPEG and PNG": lambda: write_bag(
            scratch / "three", frames, colour="jpeg", depth="16UC1; compressedDepth png"
        ),
        "RealSense SDK": lambda: SoftwareCamera(frames[0].camera, 30).record(
            scratch / "four.db3", frames, ("colour", "depth")
        ),
    }.items():
        path, began_s = write(), time.perf_counter()
        spec_slam("run", path, "--out", scratch / name)
        trajectory, rate_hz = (
            read_trajectory(scratch / name / "trajectory.txt"),
            len(frames) / (time.perf_counter() - began_s),
        )
        print(
            f"{name}: {100 * trajectory.error_m(truth):.3f} cm, {len(trajectory)} frames, {rate_hz:.0f}/s",
            flush=True,
        )


def memory(scratch):
    frames = with_rig("rgbd", 2, VGA).frames
    script = "import sys, spec_slam; sum(1 for _ in spec_slam.open_recording(sys.argv[1]).frames()); "
    script += "print(*[line for line in open('/proc/self/status') if 'VmHWM' in line], end='')"
    for count in (60, 6600):
        stamped = (
            replace(frame, stamp_ns=(1 + at) * 33_000_000) for at, frame in enumerate(islice(cycle(frames), count))
        )
        bag = write_bag(scratch / str(count), stamped)
        print(f"{sum(file.stat().st_size for file in bag.iterdir()) / 1e9:.1f} GB", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", script, bag], check=True)


def drivers(scratch):
    frames, graph = with_rig("rgbd", 30, VGA, has_imu=True).frames, Graph(scratch)
    graph.listen(Image, topics.CAMERA["colour"], 5)
    stream = write_clip(scratch / "live.ts", frames * 20, rate=30)
    graph.start("gopro", {"gopro.source": stream, "input.calibration": write_lens(scratch / "lens.yaml", VGA)})
    _, _, usage = os.wait4(graph.processes.pop("gopro").pid, 0)
    print(f"gopro: {sum(usage[:2]):.1f} s of CPU for 20 s of video, start-up included")

    # The software device must live in the driver's process, so its feeding is timed and taken out.
    rclpy.init(args=["--ros-args", "-r", f"__ns:={graph.namespace}"])
    out, stopping, fed_s = CameraOutput(SlamNode("realsense"), "rgbd", has_imu=True, is_live=True), Event(), []
    graph.listen(Image, topics.CAMERA["depth"], 5), graph.listen(Imu, topics.CAMERA["imu"], 5)
    camera = SoftwareCamera(VGA, 30, T_colour_depth=T_COLOUR_DEPTH)

    def feed():
        began_s = time.monotonic()
        for at, frame in enumerate(islice(cycle(frames), 400)):
            time.sleep(max(began_s + at / 30 - time.monotonic(), 0))
            samples = frames[1].imu.samples[:7].copy()
            samples[:, 0] = [1 + (at + step / 7) / 30 for step in range(7)]
            camera.feed(replace(frame, stamp_ns=round(1e9 * (1 + at / 30)), imu=replace(frame.imu, samples=samples)))
            fed_s.append(time.thread_time())
        stopping.set()

    Thread(target=feed).start()
    marks = []
    for _, frame in live_frames(lambda: [camera.device], Config(), stopping):
        out.publish(frame)
        marks.append(time.process_time() - fed_s[-1])
    each_ms = 1e3 * (marks[-1] - marks[100]) / (len(marks) - 101)
    print(f"realsense: {len(marks)} of 400 frames, {each_ms:.1f} ms of CPU each")
    graph.close()


with tempfile.TemporaryDirectory() as temporary:
    {"containers": containers, "memory": memory, "drivers": drivers}[sys.argv[1]](
        Path(temporary), *map(Path, sys.argv[2:])
    )
