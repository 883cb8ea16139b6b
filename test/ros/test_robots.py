"""The nodes in the transform trees that robots have."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from driver import Driver, links, pose, until_caught_up
from rover import T_BASE_LINK, driven
from scenes import later
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist, invert
from spec_slam.io.sync.transforms import TransformBuffer
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
from writers import OPTICAL

AXLE = from_twist(np.eye(6)[5] * 0.08)


def start(graph, *static):
    publisher = graph.probe.create_publisher(TFMessage, topics.TF_STATIC, LATCHED)
    publisher.publish(convert.transforms(0, ("base_footprint", "base_link", AXLE), *static))
    driver, tf = Driver(graph), graph.listen(TFMessage, topics.TF)
    graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    for name in ("tracker", "backend"):
        graph.start(name)
    until_caught_up(graph)
    return driver, tf, graph.probe.create_publisher(TFMessage, topics.TF, 100)


def test_a_camera_on_a_joint_of_a_robot_that_is_rooted_at_its_footprint(graph):
    film, bases, heads = driven(30, pan_rad=0.3)
    driver, tf, joints = start(graph, ("head", OPTICAL, T_BODY_OPTICAL))
    graph.until(lambda: joints.get_subscription_count() == 2)
    for frame, head in zip(film.frames, heads, strict=True):
        joints.publish(convert.transforms(frame.stamp_ns, ("base_link", "head", invert(AXLE) @ head)))
        graph.idle(0.02)
        driver.play([frame])
    graph.idle(0.2)
    parents = {(link.header.frame_id, link.child_frame_id) for message in tf for link in message.transforms}
    assert parents == {("map", "odom"), ("odom", "base_footprint"), ("base_link", "head")}
    assert links(tf, "map", "odom")[-1] @ links(tf, "odom", "base_footprint")[-1] == pytest.approx(bases[-1], abs=0.03)
    assert pose(driver.odometry[-1]) == pytest.approx(bases[-1] @ AXLE, abs=0.03)
    turn_rad_s = 15 * np.arcsin((invert(bases[-2]) @ bases[-1])[1, 0])
    assert driver.odometry[-1].twist.twist.angular.z == pytest.approx(turn_rad_s, abs=0.05)


def test_map_to_odom_has_no_gap_while_the_back_end_stalls_or_the_images_stop(graph):
    """The images are stamped with a frame that has body axes, and odom has a dock too."""
    (film, bases, _), T_odom_map = driven(30), from_twist(np.array([0, 0, 1.0, 3, 4, 0]))
    driver, tf, wheels = start(graph, ("base_link", "camera_link", invert(AXLE) @ T_BASE_LINK))
    driver.frame_id, buffer = "camera_link", TransformBuffer()
    graph.probe.create_subscription(TFMessage, topics.TF, buffer.add, 100)
    graph.until(lambda: wheels.get_subscription_count() == 3)
    for index, frame in enumerate(film.frames + later(film.frames, 2)):
        base = bases[min(index, 29)]
        wheels.publish(
            convert.transforms(frame.stamp_ns, ("odom", "base_footprint", T_odom_map @ base), ("odom", "dock", base))
        )
        graph.idle(0.03)
        driver.play([frame] * (index < 30))
        if index == 0:
            until_caught_up(graph)
        elif index == 12:
            graph.processes["backend"].send_signal(signal.SIGSTOP)
        elif index > 12:
            graph.until(lambda frame=frame: buffer.between("odom", "base_footprint", frame.stamp_ns) is not None)
            assert buffer.between("map", "base_footprint", frame.stamp_ns) == pytest.approx(base, abs=0.03)
    graph.processes["backend"].send_signal(signal.SIGCONT)
    assert len(links(tf, "odom", "base_footprint")) == 60


def test_the_operator_is_told_each_thing_once(graph, walk):
    driver, _, _ = start(graph)
    states, hints = (
        graph.listen(String, topics.STATE, LATCHED),
        graph.probe.create_publisher(PoseWithCovarianceStamped, topics.INITIAL_POSE, 1),
    )
    driver.play(walk.frames[:1])
    until_caught_up(graph)
    driver.play(walk.frames[1:5])
    for frame in walk.frames[5:8]:
        driver.publish(replace(frame, image=0 * frame.image))
        graph.idle(0.1)
    driver.play(walk.frames[8:11])
    hint = PoseWithCovarianceStamped(header=convert.header(0, "map"))
    hints.publish(hint)
    graph.until(lambda: "received a pose" in graph.log("backend") and states[-1].data == "no_input")
    assert [each.data for each in states if each.data != "no_input"][-3:] == ["tracking", "lost", "tracking"]
    assert (graph.log("tracker").count("found the place"), graph.log("tracker").count("lost the place")) == (2, 1)
