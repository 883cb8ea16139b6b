"""SLAM in a simulated glossy room, shown in RViz."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription


def generate_launch_description() -> LaunchDescription:
    demo = {"input": "demo", "wait": "true"}
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="true", description="Start RViz"),
            IncludeLaunchDescription(str(Path(__file__).with_name("replay.launch.py")), launch_arguments=demo.items()),
        ]
    )
