"""A simulated robot, driven in closed loop through the real nodes."""

import numpy as np
import pytest

from driver import call
from patrol import Patrol
from spec_slam.ros import topics
from writers import read_grid


@pytest.mark.real_time
def test_two_minutes_on_a_turtlebot(graph, tmp_path):
    patrol, settings = Patrol(graph), {"dense.enabled": True, "map.path": tmp_path / "site.db"}
    for name in ("tracker", "backend", "dense"):
        graph.start(name, settings)
    graph.ready("tracker", "backend", "dense")
    patrol.start()
    for _ in range(6):
        patrol.drive(17)
        patrol.meet_person()
    rate_hz = (len(patrol.scans_s) - 1) / (patrol.scans_s[-1] - patrol.scans_s[0])
    arrived = patrol.end()
    print(f"{arrived:.2%} arrived, scans at {rate_hz:.1f} Hz, reactions {np.round(patrol.reactions_s, 3)} s,")
    print(f"error up to {max(patrol.errors_m):.3f} m")
    assert arrived >= 0.99
    assert patrol.failed_lookups == 0
    by_stamp_s, by_arrival_s = np.transpose(patrol.reactions_s)
    assert by_stamp_s.max() < 0.2
    assert by_arrival_s.min() < 0.2  # the rest depends on what else the machine runs; docs/benchmarks.md has figures
    assert len(patrol.scans_s) >= 10 / 15 * patrol.sent[-1].data
    assert np.median(patrol.errors_m) < 0.03
    assert max(cloud.width for cloud in patrol.clouds) > 100

    assert patrol.buffer.ancestors("base_link") == ["base_link", "base_footprint", "odom", "map"]
    assert graph.probe.count_publishers(topics.ODOM) == 1
    assert graph.log("tracker").count("taking wheel odometry") == graph.log("tracker").count("found the place") == 1
    graph.until(lambda: patrol.states[-1].data == "no_input")
    assert "site_grid.yaml" in call(graph, "save_map").message
    assert (read_grid(tmp_path / "site_grid.yaml").at(np.array([[0, 1.4], [0.7, 0.7]])) == 0).all()
