"""Plays a TUM-layout folder through the nodes at its own rate: python benchmarks/nodes.py FOLDER [MAPPER...]

With a mapper, its outputs and the cleaned depth are subscribed to, as RViz and Nav2 would.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
sys.path.append(str(Path(__file__).parents[1] / "test"))

from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from graph import Graph
from spec_slam.ros import topics
from writers import read_trajectory

folder, mappers = Path(sys.argv[1]), sys.argv[2:]
settings = {f"{name}.enabled": True for name in mappers}
with tempfile.TemporaryDirectory() as scratch:
    graph = Graph(Path(scratch))
    graph.start("backend", {"ros.output_dir": scratch} | settings)
    for name in ("tracker", *mappers):
        graph.start(name, settings)
    if mappers:
        for kind, topic in ((OccupancyGrid, topics.MAP), (MarkerArray, topics.MESH), (Image, topics.DEPTH)):
            graph.probe.create_subscription(
                kind, topic, lambda _, topic=topic: graph.heard[topic].append(1), 1, raw=True
            )
    graph.ready("tracker", "backend", *mappers)
    graph.start("replay", {"replay.path": folder})
    began_s = time.monotonic()
    while graph.processes["replay"].poll() is None:
        graph.executor.spin_once(timeout_sec=0.1)
    print({topic: len(messages) for topic, messages in graph.heard.items()})
    print(f"{graph.log('replay').splitlines()[-1]} in {time.monotonic() - began_s:.1f} s")
    for name in ("tracker", *mappers, "backend"):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = next(
            line
            for line in Path(f"/proc/{graph.processes[name].pid}/status").read_text().splitlines()
            if "VmHWM" in line
        )
        graph.stop(name)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{name}: {sum(after[:2]) - sum(before[:2]):.1f} s of CPU, {int(peak.split()[1]) / 1e3:.0f} MB")
    print(graph.log("tracker").splitlines()[-1])
    error_m = read_trajectory(Path(scratch) / "trajectory.txt").error_m(read_trajectory(folder / "groundtruth.txt"))
    print(f"error {100 * error_m:.2f} cm")
    graph.close()
