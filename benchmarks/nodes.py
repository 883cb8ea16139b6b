"""Plays a recording through the nodes at its own rate: python benchmarks/nodes.py RECORDING [MAPPER...]

Latency is seen from outside, over the whole run: from a frame's CameraInfo, which is sent before its images, to its
odometry. With a mapper, its outputs and the cleaned depth are subscribed to, as RViz and Nav2 would.
"""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import CameraInfo, Image
from visualization_msgs.msg import MarkerArray

from graph import Graph
from spec_slam.io.datasets.truth import read_truth
from spec_slam.ros import topics
from writers import read_trajectory


def arrivals(graph, kind, *names):
    """When each stamp was heard."""
    heard_s = {}

    def note(message):
        heard_s.setdefault((message.header.stamp.sec, message.header.stamp.nanosec), time.monotonic())

    for name in names:
        graph.probe.create_subscription(kind, name, note, 100)
    return heard_s


def stop(graph, name):
    status = Path(f"/proc/{graph.processes[name].pid}/status").read_text()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    graph.stop(name)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    return f"{name} {cpu_s:.1f} s of CPU and {int(status.split('VmHWM:')[1].split()[0]) / 1e3:.0f} MB"


def through_nodes(recording, out, mappers=(), settings=None):
    graph, settings = Graph(out), {f"{name}.enabled": True for name in mappers} | (settings or {})
    try:
        began_s = time.monotonic()
        graph.start("backend", {"ros.output_dir": out} | settings)
        for name in ("tracker", *mappers):
            graph.start(name, settings)
        for kind, topic in ((OccupancyGrid, topics.MAP), (MarkerArray, topics.MESH), (Image, topics.DEPTH)):
            if mappers:
                graph.probe.create_subscription(kind, topic, lambda _: None, 1, raw=True)
        sent_s = arrivals(graph, CameraInfo, topics.CAMERA["colour_info"], topics.CAMERA["left_info"])
        answered_s = arrivals(graph, Odometry, topics.ODOM)
        graph.ready("tracker", "backend", *mappers)
        ready_s = time.monotonic() - began_s
        graph.start("replay", {"replay.path": recording} | settings)
        while graph.processes["replay"].poll() is None:
            graph.executor.spin_once(timeout_sec=0.1)
        costs = ", ".join(stop(graph, name) for name in ("tracker", *mappers, "backend"))
    finally:
        graph.close()
    latencies_ms = [1e3 * (answered_s[stamp] - sent_s[stamp]) for stamp in answered_s.keys() & sent_s.keys()]
    median_ms, worst_ms = np.percentile(latencies_ms, (50, 99))
    return (
        f"ready in {ready_s:.1f} s; odometry for {len(answered_s)} of {len(sent_s)} frames, "
        f"after {median_ms:.1f} ms at the median and {worst_ms:.1f} at the 99th percentile; "
        f"{json.loads((out / 'summary.json').read_text())['loops']} loops; {costs}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(sys.argv[1])
        print(through_nodes(path, Path(scratch), sys.argv[2:]))
        if truth := read_truth(path):
            print(f"error {100 * read_trajectory(Path(scratch, 'trajectory.txt')).error_m(truth):.2f} cm")
