"""The tracker and the back end, on a camera that is already publishing."""

from launch import LaunchDescription

from spec_slam.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe()
