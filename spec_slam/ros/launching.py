"""What the launch files share. Only they import this, under the system's Python: see `arguments`."""

from collections.abc import Mapping
from typing import Any

from ament_index_python import get_package_share_path, get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from spec_slam.config import Config
from spec_slam.ros.arguments import ARGUMENTS, SETTINGS, Arguments
from spec_slam.ros.topics import TF_STATIC
from spec_slam.runtime.exit_status import REFUSED


def describe(camera: str = "", settings: Mapping[str, str] | None = None, **defaults: str) -> LaunchDescription:
    """The tracker and the back end, and the node `camera` if one is named. `settings` adds overriding arguments."""
    keys = SETTINGS | dict(settings or {})
    meanings = {key: setting.metadata["meaning"] for key, setting, _ in Config().settings()}
    arguments = ARGUMENTS | {name: ("", f"Overrides {key}. {meanings[key]}") for name, key in keys.items()}
    defaults["params_file"] = _shared("config/spec_slam.yaml")
    declared = [
        DeclareLaunchArgument(name, default_value=defaults.get(name, default), description=text)
        for name, (default, text) in arguments.items()
    ]

    def start(context: LaunchContext) -> list[Action]:
        given = {name: LaunchConfiguration(name).perform(context) for name in arguments}
        return _actions(Arguments(given, keys), camera)

    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _actions(arguments: Arguments, camera: str) -> list[Action]:
    shown = arguments.rviz and "rviz2" in get_packages_with_prefixes()
    if arguments.rviz and not shown:
        get_logger("spec_slam").warning("going on without RViz; to get it, run: sudo apt install ros-jazzy-rviz2")
    actions = []
    if arguments.nodes != "backend":
        actions.append(_ours("tracker", arguments, on_exit=Shutdown()))
        if camera:
            actions.append(_ours(camera, arguments, on_exit=_end_if_refused if shown else Shutdown()))
    if arguments.nodes != "tracker":
        # The last adjustment of a large map takes longer than launch's usual 5 s.
        actions.append(_ours("backend", arguments, on_exit=_end_if_refused, sigterm_timeout="300"))
        # Each ends at once unless its setting, which may be in the parameter file, is on.
        actions += [_ours("dense", arguments), _ours("objects", arguments)]
    if arguments.record:
        actions.append(_recorder(arguments))
    if shown:
        actions.append(_rviz(arguments))
    return actions


def _ours(executable: str, arguments: Arguments, **options: Any) -> Node:
    overrides = {key: ParameterValue(value, value_type=type(value)) for key, value in arguments.overrides.items()}
    return Node(
        package="spec_slam",
        executable=executable,
        namespace=arguments.namespace,
        parameters=[arguments.params_file, overrides | {"use_sim_time": arguments.use_sim_time}],
        remappings=list(arguments.topics.items()),
        ros_arguments=["--log-level", arguments.log_level],
        output="screen",
        **options,
    )


def _end_if_refused(event: Any, _: LaunchContext) -> list[Action]:
    """The reason is then the last thing on the screen. After a crash, odometry goes on."""
    return [Shutdown()] if event.returncode == REFUSED else []


def _recorder(arguments: Arguments) -> Action:
    prefix = f"/{arguments.namespace.strip('/')}/".replace("//", "/")
    topics = [topic if topic.startswith("/") else prefix + topic for topic in (*arguments.topics.values(), TF_STATIC)]
    command = ["ros2", "bag", "record", "--output", arguments.record, "--topics", *topics]
    return ExecuteProcess(cmd=command, output="screen")


def _rviz(arguments: Arguments) -> Node:
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=arguments.namespace,
        arguments=["-d", _shared("rviz/spec_slam.rviz")],
        parameters=[{"use_sim_time": arguments.use_sim_time}],
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
    )


def _shared(name: str) -> str:
    return str(get_package_share_path("spec_slam") / name)
