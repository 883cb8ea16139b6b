import time
from dataclasses import replace
from importlib import import_module

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from driver import Driver, call, figures, pose
from scenes import DEPTH_CAMERA, T_COLOUR_DEPTH, unaligned, with_rig
from spec_slam import Trajectory
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.recognise import bag_files
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
from writers import BagWriter, write_bag


def repeat_until(graph, messages, is_answered):
    """The tracker listens at best effort, and may hear of a publisher later than that hears of it."""
    for _ in range(10):
        for publisher, data in messages:
            publisher.publish(data)
        due_s = time.monotonic() + 3
        graph.until(lambda due_s=due_s: is_answered() or time.monotonic() > due_s)
        if is_answered():
            return
    pytest.fail(graph.log("tracker"))


def test_a_bag_of_realsense_ros_defaults_played_as_it_is_on_simulated_time(graph, tmp_path):
    film, odometry = with_rig("rgbd", 30, has_imu=True), graph.listen(Odometry, topics.ODOM)
    with BagWriter(tmp_path / "bag") as bag:
        bag.realsense_defaults(unaligned(film), DEPTH_CAMERA, T_COLOUR_DEPTH)
    files, clock = bag_files(bag.path), graph.probe.create_publisher(Clock, "/clock", 1)
    classes = {
        topic: getattr(import_module(f"{kind.split('/')[0]}.msg"), kind.split("/")[2])
        for topic, (kind, _) in files.topics.items()
    }
    out = {
        topic: graph.probe.create_publisher(kind, topic[1:], LATCHED if "tf" in topic else 100)
        for topic, kind in classes.items()
    }
    graph.start("tracker", {"use_sim_time": True})
    graph.until(
        lambda: (
            all(each.get_subscription_count() for each in out.values()) and graph.probe.count_publishers(topics.ODOM)
        )
    )
    graph.idle(1.0)
    frame = []
    for topic, _, time_ns, data in files.raw(files.topics):
        frame.append((out[topic], bytes(data)))
        if topic.endswith("image_rect_raw"):
            clock.publish(Clock(clock=convert.header(time_ns, "").stamp))
            repeat_until(graph, frame, lambda time_ns=time_ns: odometry and stamp_of(odometry[-1]) == time_ns)
            frame.clear()
    assert Trajectory.of([(stamp_of(each), pose(each)) for each in odometry]).error_m(film.truth) < 0.01
    assert "unused" not in graph.log("tracker")


def test_blind_frames_give_no_pose_and_faulty_stamps_are_counted(graph, walk):
    driver, reports = Driver(graph), graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker")
    driver.play(walk.frames[:5])
    dark = replace(walk.frames[5], image=0 * walk.frames[5].image, depth_m=0 * walk.frames[5].depth_m)
    for count, frame in enumerate((dark, walk.frames[3], dark), int(figures_after(graph, reports)["frames"]) + 1):
        driver.publish(frame)
        graph.until(lambda count=count: int(figures(reports)["frames"]) >= count)
    assert int(figures(reports)["dropped_stamps"]) >= 2
    assert reports[-1].status[0].message.startswith("lost")
    driver.play(walk.frames[6:8])
    assert dark.stamp_ns not in [stamp_of(each) for each in driver.odometry]


def figures_after(graph, reports):
    count = len(reports)
    graph.until(lambda: len(reports) > count + 1)
    return figures(reports)


def test_the_newest_frame_wins_when_the_tracker_falls_behind(graph, walk, tmp_path):
    done, reports = graph.listen(Header, topics.DONE), graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker", {"tracking.features": 2000})
    figures_after(graph, reports)
    graph.start("replay", {"replay.path": write_bag(tmp_path / "bag", walk.frames), "replay.rate": 1000.0})
    assert graph.ended("replay") == 0
    counts = figures_after(graph, reports)
    assert int(counts["dropped_late"]) > 0
    assert int(counts["frames"]) + int(counts["dropped_late"]) <= 60
    assert done[-1].stamp == convert.header(walk.frames[-1].stamp_ns, "").stamp


def test_replay_starts_late_pauses_and_loops_with_a_clock(graph, walk, tmp_path):
    images, clocks = graph.listen(Image, topics.CAMERA["colour"]), graph.listen(Clock, "/clock")
    settings = {"replay.start_s": 0.3, "replay.paused": True, "replay.loop": True}
    graph.start("replay", {"replay.path": write_bag(tmp_path / "bag", walk.frames[:10])} | settings)
    graph.until(lambda: "starts once" in graph.log("replay"))
    graph.idle(1.5)
    assert not images
    assert call(graph, "pause", SetBool, data=False).success
    graph.until(lambda: len(images) >= 10 and clocks)
    assert [stamp_of(image) for image in images[:10]] == [frame.stamp_ns for frame in walk.frames[5:10]] * 2
    graph.stop("replay")
