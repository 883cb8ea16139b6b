"""SLAM on a recording. Without RViz, it ends when the recording does."""

from launch import LaunchDescription

from spec_slam.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    settings = {name: f"replay.{name}" for name in ("rate", "wait", "start_s", "paused", "loop")}
    return describe("replay", {"input": "replay.path"} | settings, use_sim_time="true")
