"""Plays a TUM-layout folder through the nodes at its own rate: python benchmarks/nodes.py FOLDER"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
sys.path.append(str(Path(__file__).parents[1] / "test"))

from graph import Graph
from writers import read_trajectory

folder = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    graph = Graph(Path(scratch))
    graph.start("backend", {"ros.output_dir": scratch})
    graph.start("tracker")
    graph.ready("tracker", "backend")
    graph.start("replay", {"replay.path": folder})
    began_s = time.monotonic()
    graph.processes["replay"].wait()
    print(f"{graph.log('replay').splitlines()[-1]} in {time.monotonic() - began_s:.1f} s")
    for name in ("tracker", "backend"):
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
