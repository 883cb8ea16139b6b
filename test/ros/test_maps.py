import os
import socket

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from bad_link import BadLink
from driver import Driver, call, links, pose, until_caught_up
from scenes import later
from spec_slam import Trajectory
from spec_slam.backend.map.map_file import read_map
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.ros import convert, topics


def choose_map(graph, path):
    call(
        graph,
        "backend/set_parameters",
        SetParameters,
        parameters=[Parameter("map.path", value=str(path)).to_parameter_msg()],
    )


def test_save_reset_load_localise_and_set_the_pose(graph, walk, tmp_path):
    driver, poses = Driver(graph), graph.listen(PoseWithCovarianceStamped, topics.POSE)
    hints = graph.probe.create_publisher(PoseWithCovarianceStamped, topics.INITIAL_POSE, 1)
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)

    def visit(frames, seconds):
        """The pose in the map at the end, or None if it is unknown."""
        frames = later(frames, seconds)
        for part in (frames[:-2], frames[-2:]):
            until_caught_up(graph)
            driver.play(part)
        graph.idle(0.3)
        return pose(poses[-1]) if poses and stamp_of(poses[-1]) == frames[-1].stamp_ns else None

    graph.start("tracker")
    graph.start("backend", {"ros.output_dir": tmp_path / "out"})
    assert not call(graph, "load_map").success
    expected = visit(walk.frames[:30], 0)
    choose_map(graph, tmp_path / "kept.db")
    assert call(graph, "save_map").success
    kept = (tmp_path / "kept.db").read_bytes()

    assert call(graph, "reset").success
    assert len(read_map(tmp_path / "out/earlier_1/map.db").keyframes) > 2
    assert visit(walk.frames[12:30], 10) != pytest.approx(expected, abs=0.1)

    assert call(graph, "set_localization", SetBool, data=True).success
    assert call(graph, "load_map").success
    assert visit(walk.frames[12:30], 20) == pytest.approx(expected, abs=0.025)

    for seconds, shift_m in ((30, 8.0), (40, 0.3)):
        hint = PoseWithCovarianceStamped(header=convert.header(0, "map"))
        hint.pose.pose = convert.pose(expected @ from_twist(np.array([0, 0, 0, shift_m, 0, 0])))
        hints.publish(hint)
        assert visit(walk.frames[12:30], seconds) == pytest.approx(expected, abs=0.025)  # the view has the last word
    graph.stop("backend")
    assert graph.log("backend").count("contradicts the pose") == 1
    assert (tmp_path / "kept.db").read_bytes() == kept


def test_the_tracker_outlives_the_back_end_and_catches_it_up(graph, walk, tmp_path):
    driver, tf = Driver(graph), graph.listen(TFMessage, topics.TF)
    reports, settings = graph.listen(DiagnosticArray, topics.DIAGNOSTICS), {"map.path": tmp_path / "map.db"}
    graph.start("tracker")
    graph.start("backend", settings)
    until_caught_up(graph)
    driver.play(walk.frames[:20])
    until_caught_up(graph)
    graph.processes["backend"].kill()
    graph.until(lambda: "does not answer" in reports[-1].status[0].message)
    tf.clear()
    driver.play(walk.frames[20:50])
    assert len(links(tf, "map", "odom")) >= 25
    graph.start("backend", settings)
    until_caught_up(graph)
    driver.play(walk.frames[50:])
    until_caught_up(graph)
    graph.stop("backend")
    assert_whole(tmp_path / "map.db", walk)


@pytest.fixture
def link(monkeypatch):
    isolated = [name for _, name in socket.if_nameindex()] == ["lo"]
    if not (isolated and os.geteuid() == 0 and os.access("/dev/net/tun", os.W_OK)):
        pytest.skip("needs a network namespace of its own, as scripts/test makes, and /dev/net/tun")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    bad_link = BadLink()
    yield bad_link
    bad_link.close()


def test_two_machines_on_a_link_that_is_cut_and_loses_packets(link, graph, walk, tmp_path):
    driver, reports = Driver(graph), graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker")
    graph.start("backend", {"map.path": tmp_path / "map.db"}, prefix=link.far)
    until_caught_up(graph)
    driver.play(walk.frames[:15])
    until_caught_up(graph)
    assert link.carried_bytes > 100_000
    link.loss = 1.0
    driver.play(walk.frames[15:40])
    graph.until(lambda: "does not answer" in reports[-1].status[0].message)
    link.loss = 0.05
    driver.play(walk.frames[40:])
    until_caught_up(graph)
    graph.stop("backend")
    assert_whole(tmp_path / "map.db", walk)
    odometry = Trajectory.of([(stamp_of(message), pose(message) @ T_BODY_OPTICAL) for message in driver.odometry])
    assert len(odometry) == 60
    assert odometry.error_m(walk.truth) < 0.01


def assert_whole(path, walk):
    keyframes = read_map(path).keyframes
    assert len(set(keyframes["submap"])) == 1
    assert np.diff(np.append(keyframes["stamp_ns"], walk.frames[-1].stamp_ns)).max() < 1e9
    assert Trajectory(keyframes["stamp_ns"], keyframes["T_map_camera"]).error_m(walk.truth) < 0.007
