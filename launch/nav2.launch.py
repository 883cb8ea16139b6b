"""SLAM and Nav2, for a robot whose only sensor is a camera."""

from launch import LaunchDescription

from spec_slam.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    settings = {name: f"realsense.{name}" for name in ("serial", "width", "height", "fps")}
    return describe("realsense", settings, nav2=True, dense="true")
