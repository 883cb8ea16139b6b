"""The tracker and the back end, on a camera that is already publishing."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from spec_slam.ros.topics import CAMERA

SHARE = FindPackageShare("spec_slam")
ARGUMENTS = [
    ("namespace", "", "Namespace of every node and topic, tf included"),
    ("use_sim_time", "false", "Follow /clock"),
    ("params_file", PathJoinSubstitution([SHARE, "config", "spec_slam.yaml"]), "Settings of every node"),
    ("rviz", "false", "Start RViz"),
    ("log_level", "info", "debug, info, warn or error"),
    ("output_dir", "", "Where results are written at the end; overrides ros.output_dir"),
    ("sensor", "", "rgbd, stereo or mono; overrides input.sensor"),
    ("calibration", "", "A calibration file; overrides input.calibration"),
    ("map", "", "The map file to continue, or to make; overrides map.path"),
    ("localize", "", "true leaves that file as it is; overrides map.localize"),
    ("nodes", "all", "Which run on this machine: all, tracker or backend"),
    *((f"{role}_topic", topic, f"The camera's {role.replace('_', ' ')} topic") for role, topic in CAMERA.items()),
]


SETTINGS = {
    "sensor": ("input.sensor", str),
    "calibration": ("input.calibration", str),
    "output_dir": ("ros.output_dir", str),
    "map": ("map.path", str),
    "localize": ("map.localize", bool),
}


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: LaunchConfiguration(name) for name, _, _ in ARGUMENTS}
    clock, here = {"use_sim_time": given["use_sim_time"]}, given["nodes"].perform(context)
    overrides = {
        key: ParameterValue(given[name], value_type=kind)
        for name, (key, kind) in SETTINGS.items()
        if given[name].perform(context)
    }
    common = {
        "package": "spec_slam",
        "namespace": given["namespace"],
        "parameters": [given["params_file"], clock | overrides],
        "remappings": [(topic, given[f"{role}_topic"]) for role, topic in CAMERA.items()],
        "ros_arguments": ["--log-level", given["log_level"]],
        "output": "screen",
    }
    ours = {
        "tracker": Node(executable="tracker", on_exit=Shutdown(), **common),
        # The last adjustment of a large map takes longer than launch's usual 5 s.
        "backend": Node(executable="backend", sigterm_timeout="300", **common),
    }
    if here not in ("all", *ours):
        raise ValueError(f"nodes is {here!r}; expected all, tracker or backend")
    return [
        *(node for name, node in ours.items() if here in ("all", name)),
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"],
            arguments=["-d", PathJoinSubstitution([SHARE, "rviz", "spec_slam.rviz"])],
            parameters=[clock],
            remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
            condition=IfCondition(given["rviz"]),
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [DeclareLaunchArgument(name, default_value=value, description=text) for name, value, text in ARGUMENTS]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])
