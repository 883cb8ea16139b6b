"""What the launch files share. Only they import this."""

from collections.abc import Mapping, Sequence
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from spec_slam.core.config import Config
from spec_slam.ros.topics import CAMERA, TF_STATIC

_SHARE = FindPackageShare("spec_slam")
_ARGUMENTS = {
    "namespace": ("", "Namespace of every node and topic, tf included"),
    "use_sim_time": ("false", "Follow /clock"),
    "params_file": (PathJoinSubstitution([_SHARE, "config", "spec_slam.yaml"]), "Settings of every node"),
    "rviz": ("false", "Start RViz"),
    "log_level": ("info", "debug, info, warn or error"),
    "nodes": ("all", "Which run on this machine: all, tracker (with the camera) or backend (with the mappers)"),
    "record": ("", "A folder to record the camera's topics into, as a bag"),
} | {f"{name}_topic": (topic, f"The camera's {name.replace('_', ' ')} topic") for name, topic in CAMERA.items()}
# Arguments that, when given, override a setting of the parameter file.
_SETTINGS = {
    "sensor": "input.sensor",
    "calibration": "input.calibration",
    "wheel_topic": "input.wheel_topic",
    "map": "map.path",
    "localize": "map.localize",
    "dense": "dense.enabled",
    "objects": "objects.enabled",
    "output_dir": "ros.output_dir",
}


def describe(camera: str = "", settings: Mapping[str, str] | None = None, **defaults: str) -> LaunchDescription:
    """The tracker and the back end, and the node `camera` if one is named. `settings` adds overriding arguments."""
    keys = _SETTINGS | dict(settings or {})
    meanings = {key: setting.metadata["meaning"] for key, setting, _ in Config().settings()}
    arguments = _ARGUMENTS | {name: ("", f"Overrides {key}. {meanings[key]}") for name, key in keys.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=defaults.get(name, default), description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions, args=[camera, keys])])


def _actions(context: LaunchContext, camera: str, keys: Mapping[str, str]) -> Sequence[Action]:
    given = {name: LaunchConfiguration(name).perform(context) for name in (*_ARGUMENTS, *keys)}
    kinds = {key: type(value) for key, _, value in Config().settings()} | {"use_sim_time": bool}
    names = {key: name for name, key in keys.items() if given[name]} | {"use_sim_time": "use_sim_time"}
    overrides = {key: ParameterValue(LaunchConfiguration(name), value_type=kinds[key]) for key, name in names.items()}
    if given["nodes"] not in ("all", "tracker", "backend"):
        raise ValueError(f"nodes is {given['nodes']!r}; expected all, tracker or backend")
    shown, topics = given["rviz"].lower() == "true", {topic: given[f"{name}_topic"] for name, topic in CAMERA.items()}

    def ours(executable: str, **options: Any) -> Node:
        return Node(
            package="spec_slam",
            executable=executable,
            namespace=given["namespace"],
            parameters=[given["params_file"], overrides],
            remappings=list(topics.items()),
            ros_arguments=["--log-level", given["log_level"]],
            output="screen",
            **options,
        )

    actions = []
    if given["nodes"] != "backend":
        actions.append(ours("tracker", on_exit=Shutdown()))
        actions += [ours(camera, on_exit=None if shown else Shutdown())] if camera else []
    if given["nodes"] != "tracker":
        # The last adjustment of a large map takes longer than launch's usual 5 s.
        actions.append(ours("backend", sigterm_timeout="300"))
        # Each ends at once unless its setting, which may be in the parameter file, is on.
        actions += [ours("dense"), ours("objects")]
    if given["record"]:
        prefix = f"/{given['namespace'].strip('/')}/".replace("//", "/")
        recorded = [topic if topic.startswith("/") else prefix + topic for topic in (*topics.values(), TF_STATIC)]
        actions.append(
            ExecuteProcess(
                cmd=["ros2", "bag", "record", "--output", given["record"], "--topics", *recorded], output="screen"
            )
        )
    if shown:
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=["-d", PathJoinSubstitution([_SHARE, "rviz", "spec_slam.rviz"])],
                parameters=[{"use_sim_time": overrides["use_sim_time"]}],
                remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
            )
        )
    return actions
