"""SLAM on a recording. Without RViz, it ends when the recording does."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, Shutdown
from launch.conditions import UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue


def generate_launch_description() -> LaunchDescription:
    settings = {
        "replay.path": ParameterValue(LaunchConfiguration("input"), value_type=str),
        "replay.rate": ParameterValue(LaunchConfiguration("rate"), value_type=float),
        "replay.wait": ParameterValue(LaunchConfiguration("wait"), value_type=bool),
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("input", description="A bag, or anything else that `spec-slam run` takes"),
            DeclareLaunchArgument("rate", default_value="1.0", description="Speed, relative to the recording's"),
            DeclareLaunchArgument("wait", default_value="false", description="Wait for the tracker; lose no frame"),
            DeclareLaunchArgument("use_sim_time", default_value="true", description="Follow /clock"),
            IncludeLaunchDescription(str(Path(__file__).with_name("slam.launch.py"))),
            Node(
                package="spec_slam",
                executable="replay",
                namespace=LaunchConfiguration("namespace"),
                parameters=[LaunchConfiguration("params_file"), settings],
                ros_arguments=["--log-level", LaunchConfiguration("log_level")],
                output="screen",
                on_exit=Shutdown(condition=UnlessCondition(LaunchConfiguration("rviz"))),
            ),
        ]
    )
