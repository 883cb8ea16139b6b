"""SLAM on a GoPro, live or from one of its files."""

from launch import LaunchDescription

from spec_slam.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    settings = {"input": "gopro.source", "address": "gopro.address", "camera_height_m": "tracking.camera_height_m"}
    return describe("gopro", settings, sensor="mono")
