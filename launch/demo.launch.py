"""SLAM in a simulated glossy room, shown in RViz."""

from launch import LaunchDescription

from spec_slam.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    settings = {"input": "replay.path", "wait": "replay.wait"}
    return describe("replay", settings, input="demo", wait="true", use_sim_time="true", rviz="true")
