import json
import pathlib

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import UInt8MultiArray
from tf2_msgs.msg import TFMessage

from driver import Driver, links, pose, until_caught_up
from graph import ROOT
from spec_slam import Trajectory
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist, invert
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.documents import read_yaml
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
from spec_slam.ros.transport.envelope import LABEL, packed
from writers import OPTICAL, read_grid, read_trajectory, write_bag


def test_a_replayed_bag_gives_true_poses_on_every_output(graph, walk, tmp_path):
    odometry, poses = graph.listen(Odometry, topics.ODOM), graph.listen(PoseWithCovarianceStamped, topics.POSE)
    tf, reports = graph.listen(TFMessage, topics.TF), graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    paths, clouds = graph.listen(Path, topics.PATH), graph.listen(PointCloud2, topics.LANDMARKS)
    masks, overlays = graph.listen(Image, topics.UNCERTAINTY), graph.listen(Image, topics.OVERLAY)
    depths, dense = graph.listen(Image, topics.DEPTH), {"dense.enabled": True}
    graph.start("backend", {"ros.output_dir": tmp_path / "out"} | dense)
    graph.start("tracker", dense)
    graph.start("dense", dense)
    graph.until(lambda: len({report.status[0].name for report in reports}) == 3)
    graph.start("replay", {"replay.path": write_bag(tmp_path / "bag", walk.frames), "replay.wait": True})
    assert graph.ended("replay") == 0
    graph.until(
        lambda: paths and clouds and len(odometry) == 60 and poses and stamp_of(poses[-1]) == stamp_of(odometry[-1])
    )

    for messages, frame in ((odometry, "odom"), (poses, "map")):
        assert {message.header.frame_id for message in messages} == {frame}
        camera = Trajectory.of([(stamp_of(message), pose(message) @ T_BODY_OPTICAL) for message in messages])
        assert camera.error_m(walk.truth) < 0.01
    assert pose(odometry[0]) == pytest.approx(np.eye(4), abs=1e-6)
    assert 0 < odometry[-1].pose.covariance[0] < 0.01
    speed = np.linalg.norm((walk.truth.poses[-1] - walk.truth.poses[-2])[:3, 3]) * 15
    linear = odometry[-1].twist.twist.linear
    assert np.linalg.norm([linear.x, linear.y, linear.z]) == pytest.approx(speed, abs=0.1)
    chain = links(tf, "map", "odom")[-1] @ links(tf, "odom", "base_link")[-1]
    assert chain == pytest.approx(pose(poses[-1]), abs=1e-6)
    assert len(paths[-1].poses) > 3
    assert clouds[-1].width > 300
    assert (masks[-1].encoding, overlays[-1].encoding, overlays[-1].width) == ("mono8", "rgb8", 320)
    cleaned_m = np.frombuffer(depths[-1].data, np.float32).reshape(240, 320)
    (frame,) = (frame for frame in walk.frames if frame.stamp_ns == stamp_of(depths[-1]))
    assert (np.abs(cleaned_m - frame.depth_m) < 0.001).mean() > 0.9
    assert {"tracking", "mapping"} <= {report.status[0].message for report in reports}

    for display in read_yaml(ROOT / "rviz/spec_slam.rviz")["Visualization Manager"]["Displays"]:
        if topic := display.get("Topic"):
            (publisher,) = graph.probe.get_publishers_info_by_topic(f"{graph.namespace}/{topic['Value']}")
            assert display["Class"].split("/")[1] in publisher.topic_type.replace("OccupancyGrid", "Map")
            assert publisher.qos_profile.durability.name == topic["Durability Policy"].upper().replace(" ", "_")
            assert publisher.qos_profile.reliability.name == topic["Reliability Policy"].upper()

    assert {"Hide Left Dock", "Hide Right Dock"} <= read_yaml(ROOT / "rviz/spec_slam.rviz")["Window Geometry"].keys()

    graph.stop("tracker")
    graph.stop("backend")
    final = read_trajectory(tmp_path / "out/trajectory.txt")
    assert len(final) == 60
    assert final.error_m(walk.truth) < 0.007
    assert read_grid(tmp_path / "out/grid.yaml").cells.max() == 100
    assert '"frames": 60' in (tmp_path / "out/report.html").read_text()


def test_a_best_effort_camera_on_a_robot_with_its_own_odometry(graph, walk):
    T_base_camera = from_twist(np.array([0, 0.3, 0.2, 0.2, 0.1, 0.9])) @ T_BODY_OPTICAL
    static = graph.probe.create_publisher(TFMessage, topics.TF_STATIC, LATCHED)
    static.publish(convert.transforms(0, ("base_link", OPTICAL, T_base_camera)))
    driver, wheels = Driver(graph, qos_profile_sensor_data), graph.probe.create_publisher(TFMessage, topics.TF, 100)
    tf, T_odom_map = graph.listen(TFMessage, topics.TF), from_twist(np.array([0, 0, 1.0, 3, 4, 0]))
    for name in ("tracker", "backend"):
        graph.start(name, {"ros.publish_odom_tf": False})
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    until_caught_up(graph)
    truth = T_base_camera @ invert(walk.truth.poses[0]) @ walk.truth.poses @ invert(T_base_camera)
    for frame, T_map_base in zip(walk.frames[:20], truth, strict=False):
        wheels.publish(convert.transforms(frame.stamp_ns, ("odom", "base_link", T_odom_map @ T_map_base)))
        driver.play([frame])
        if frame is walk.frames[0]:
            until_caught_up(graph)
    graph.until(lambda: links(tf, "map", "odom"))
    assert pose(driver.odometry[-1]) == pytest.approx(truth[19], abs=0.02)
    assert links(tf, "map", "odom")[-1] == pytest.approx(invert(T_odom_map), abs=0.05)
    assert len(links(tf, "odom", "base_link")) <= 20


def test_without_a_mounting_the_pose_is_the_cameras_own(graph, walk):
    driver = Driver(graph)
    graph.start("tracker")
    driver.play(walk.frames[:3])
    assert driver.odometry[-1].child_frame_id == OPTICAL
    assert "does not link base_link" in graph.log("tracker")


def test_a_silent_topic_is_named_beside_the_likely_ones(graph):
    graph.probe.create_publisher(Image, "front/color/image_raw", 1)
    reports = graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker", {"input.wheel_topic": "wheels"})
    graph.until(lambda: reports and reports[-1].status[0].level == DiagnosticStatus.ERROR)
    assert topics.CAMERA["colour"] in graph.log("tracker")
    assert "front/color/image_raw" in reports[-1].status[0].message
    assert "/odom" not in reports[-1].status[0].message


@pytest.mark.parametrize(
    ("node", "settings", "message"),
    [
        ("tracker", {"tracking.featurs": 300}, "the nearest is 'tracking.features'"),
        ("replay", {"replay.path": "/no/such/bag"}, "No such file"),
    ],
)
def test_a_bad_parameter_stops_the_node_with_one_line(graph, node, settings, message):
    graph.start(node, settings)
    assert graph.ended(node) == 1
    (line,) = graph.log(node).splitlines()
    assert message in line


def test_ctrl_c_does_not_wait_for_the_compiler(graph, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    graph.start("backend")
    graph.until(lambda: "mapping into" in graph.log("backend"))
    graph.idle(1)
    graph.stop("backend")
    assert "ready" not in graph.log("backend")


def test_ctrl_c_is_quiet_while_a_node_imports(graph):
    graph.start("tracker")
    graph.until(lambda: "numpy" in pathlib.Path(f"/proc/{graph.processes['tracker'].pid}/maps").read_text())
    graph.stop("tracker")
    assert graph.log("tracker") == ""


def test_results_count_the_frames_from_before_the_back_end_was_found(graph, walk, tmp_path):
    driver, settings = Driver(graph), {"ros.output_dir": tmp_path / "out"}
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker", settings)
    driver.play(walk.frames[:10])
    graph.start("backend", settings)
    until_caught_up(graph)
    driver.play(walk.frames[10:20])
    until_caught_up(graph)
    graph.stop("backend")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["frames"], summary["tracked"]) == (20, 20)


def test_a_node_of_another_release_is_named_and_not_read(graph):
    graph.start("backend")
    reports = graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    publisher, message = graph.probe.create_publisher(UInt8MultiArray, topics.KEYFRAMES, 1), packed(b"unreadable")
    message.layout.dim[0].label = "spec_slam 9.0.0, protocol 77"
    graph.probe.create_timer(0.2, lambda: publisher.publish(message))
    graph.until(lambda: any("9.0.0" in report.status[0].message for report in reports))
    graph.stop("backend")
    assert graph.log("backend").count(f"runs spec_slam 9.0.0, protocol 77, and this one {LABEL}") == 1
