import json

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray

from driver import until_caught_up
from scenes import with_rig
from spec_slam.ros import topics
from writers import OPTICAL, BagWriter, read_trajectory


@pytest.mark.parametrize(("sensor", "chosen"), [("stereo", {}), ("mono", {"input.sensor": "mono"})])
def test_each_rig_with_its_imu_works_through_the_nodes(graph, tmp_path, sensor, chosen):
    film = with_rig(sensor, 75, has_imu=True)
    with BagWriter(tmp_path / "bag") as bag:
        bag.mount(film.frames[0].stamp_ns, (OPTICAL, "imu", np.eye(4)))
        for frame in film.frames:
            bag.imu([frame], np.eye(3))
            (bag.stereo if sensor == "stereo" else bag.frames)([frame])
    graph.start("backend", {"ros.output_dir": tmp_path / "out"})
    graph.start("tracker", chosen)
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    until_caught_up(graph)
    graph.start("replay", {"replay.path": bag.path, "replay.wait": True} | chosen)
    assert graph.ended("replay") == 0
    graph.stop("backend")
    trajectory = read_trajectory(tmp_path / "out/trajectory.txt")
    assert json.loads((tmp_path / "out/summary.json").read_text())["metric_scale"]
    assert len(trajectory) == 75
    assert trajectory.error_m(film.truth) < 0.03
    assert trajectory.poses[-1, 2, :3] == pytest.approx(film.truth.poses[-1, 2, :3], abs=0.02)
