"""What the launch files share. Only they import this, under the system's Python: see `arguments`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_path, get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.logging import get_logger
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, PushRosNamespace
from launch_ros.parameter_descriptions import ParameterValue

from spec_slam.config import Config
from spec_slam.errors import ConfigError, SpecSlamError
from spec_slam.ros.arguments import ARGUMENTS, OWN_CAMERA, SETTINGS, Arguments
from spec_slam.runtime.exit_status import REFUSED

_PATIENCE_S = "300"  # the last adjustment of a large map takes longer than launch's usual 5 s


def describe(
    camera: str = "", settings: Mapping[str, str] | None = None, nav2: bool = False, **defaults: str
) -> LaunchDescription:
    """The tracker and the back end, and the node `camera` if one is named. `settings` adds overriding arguments."""
    keys = SETTINGS | dict(settings or {})
    meanings = {key: setting.metadata["meaning"] for key, setting, _ in Config().settings()}
    arguments = ARGUMENTS | {name: ("", f"Overrides {key}. {meanings[key]}") for name, key in keys.items()}
    if nav2:
        arguments |= {
            "driver": ("true", "Start our RealSense driver. False if another driver publishes the camera"),
            "nav2_params_file": (_shared("config/nav2.yaml"), "Nav2's parameters"),
        }
    defaults["params_file"] = _shared("config/spec_slam.yaml")
    declared = [
        DeclareLaunchArgument(name, default_value=defaults.get(name, default), description=text)
        for name, (default, text) in arguments.items()
    ]

    def start(context: LaunchContext) -> list[Action]:
        given = {name: LaunchConfiguration(name).perform(context) for name in arguments}
        checked = Arguments(given, keys)
        if not nav2:
            return _actions(checked, camera)
        return [
            _nav2(checked, given["nav2_params_file"]),
            *_actions(checked, camera if checked.parsed("driver", bool) else ""),
        ]

    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _actions(arguments: Arguments, camera: str) -> list[Action]:
    shown = arguments.rviz and "rviz2" in get_packages_with_prefixes()
    if arguments.rviz and not shown:
        get_logger("spec_slam").warning("going on without RViz; to get it, run: sudo apt install ros-jazzy-rviz2")
    actions = []
    if arguments.nodes != "backend":
        actions.append(
            _ours("tracker", arguments, additional_env={OWN_CAMERA: camera}, on_exit=_on_exit(ends_launch=True))
        )
        if camera:
            actions.append(_ours(camera, arguments, on_exit=_on_exit(ends_launch=not shown)))
    if arguments.nodes != "tracker":
        # After a crash of one of these, odometry goes on. A mapper ends at once unless its setting is on.
        actions += [
            _ours(name, arguments, on_exit=_on_exit(survives_crash=True)) for name in ("backend", "dense", "objects")
        ]
    if arguments.record:
        actions.append(
            ExecuteProcess(
                cmd=arguments.recorder_command(), output="screen", on_exit=_on_exit(), sigterm_timeout=_PATIENCE_S
            )
        )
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
        sigterm_timeout=_PATIENCE_S,
        **options,
    )


def _on_exit(ends_launch: bool = False, survives_crash: bool = False) -> Callable[[Any, LaunchContext], list[Action]]:
    """`ros2 launch` exits with an error only if an action raises one."""

    def handle(event: Any, context: LaunchContext) -> list[Action]:
        has_failed = event.returncode == REFUSED if survives_crash else event.returncode != 0
        if has_failed and not (context.is_shutdown and event.returncode < 0):
            return [OpaqueFunction(function=_fail, args=[event.process_name])]
        return [Shutdown()] if ends_launch and not context.is_shutdown else []

    return handle


def _fail(_: LaunchContext, process: str) -> None:
    raise SpecSlamError(f"{process} has stopped; its reason is above")


def _nav2(arguments: Arguments, params_file: str) -> Action:
    if "nav2_bringup" not in get_packages_with_prefixes():
        raise ConfigError("this needs Nav2; run: sudo apt install ros-jazzy-navigation2 ros-jazzy-nav2-bringup")
    if not (path := Path(params_file).expanduser()).is_file():
        raise ConfigError(f"nav2_params_file is {path}, which is not a file")
    namespace = f"/{arguments.namespace.strip('/')}".rstrip("/")
    source = PythonLaunchDescriptionSource(str(get_package_share_path("nav2_bringup") / "launch/navigation_launch.py"))
    given = {"namespace": namespace, "params_file": str(path), "use_sim_time": str(arguments.use_sim_time).lower()}
    return GroupAction(
        [PushRosNamespace(namespace or "/"), IncludeLaunchDescription(source, launch_arguments=given.items())]
    )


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
