import json
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from tf2_msgs.msg import TFMessage
from two_cameras import T_BASE_REAR, front_and_rear

from driver import Driver, until_caught_up
from scenes import with_rig
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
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


def test_a_second_live_camera_carries_the_first_through_a_blind_spell(graph, tmp_path):
    film, rear = front_and_rear(75)
    links = ("base_link", OPTICAL, film.frames[0].T_base_camera), ("base_link", "rear_optical", T_BASE_REAR)
    graph.probe.create_publisher(TFMessage, topics.TF_STATIC, LATCHED).publish(convert.transforms(0, *links))
    ahead, behind = Driver(graph), Driver(graph, prefix="rear/rear")
    behind.frame_id = "rear_optical"
    graph.start("backend", {"ros.output_dir": tmp_path / "out"})
    graph.start("tracker", {"input.more_cameras": "rear/rear"})
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    until_caught_up(graph)
    graph.until(lambda: all(each.get_subscription_count() for each in behind.publishers.values()))
    for at, (frame, other) in enumerate(zip(film.frames, rear, strict=True)):
        ahead.play([replace(frame, image=frame.image * np.uint8(not 30 <= at < 55))])
        behind.publish(other)
        graph.idle(0.15)
    until_caught_up(graph)
    graph.stop("backend")
    trajectory = read_trajectory(tmp_path / "out/trajectory.txt")
    assert len(trajectory) == 75
    assert trajectory.error_m(film.truth) < 0.02
