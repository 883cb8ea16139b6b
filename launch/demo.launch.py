"""SLAM in a simulated glossy room, shown in RViz."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import ThisLaunchFileDir


def generate_launch_description() -> LaunchDescription:
    demo = {"input": "demo", "wait": "true"}
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="true", description="Start RViz"),
            IncludeLaunchDescription([ThisLaunchFileDir(), "/replay.launch.py"], launch_arguments=demo.items()),
        ]
    )
