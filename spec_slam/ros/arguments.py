"""The launch files' arguments, checked before any node starts.

`ros2 launch` runs under the system's Python, so this and all that it imports need only the standard library.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spec_slam.config import KINDS, Config
from spec_slam.errors import ConfigError
from spec_slam.io.bags.names import info_beside
from spec_slam.ros.topics import CAMERA, TF, TF_STATIC

OWN_CAMERA = "SPEC_SLAM_OWN_CAMERA"
"""Set in the tracker's environment when one of our nodes publishes the images."""
# The default and the meaning of each.
ARGUMENTS = {
    "namespace": ("", "Namespace of every node and topic, tf included"),
    "use_sim_time": ("false", "Follow /clock"),
    "params_file": ("", "Settings of every node"),
    "rviz": ("false", "Start RViz, if it is installed"),
    "log_level": ("info", "debug, info, warn or error"),
    "nodes": ("all", "Which run on this machine: all, tracker (with the camera) or backend (with the mappers)"),
    "record": ("", "A folder to record the camera's topics into, as a bag"),
} | {f"{name}_topic": (topic, f"The camera's {name.replace('_', ' ')} topic") for name, topic in CAMERA.items()}
# Arguments that, when given, override a setting of the parameter file.
SETTINGS = {
    "sensor": "input.sensor",
    "calibration": "input.calibration",
    "wheel_topic": "input.wheel_topic",
    "map": "map.path",
    "localize": "map.localize",
    "dense": "dense.enabled",
    "objects": "objects.enabled",
    "output_dir": "ros.output_dir",
}
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Arguments:
    def __init__(self, given: Mapping[str, str], keys: Mapping[str, str]) -> None:
        """`given` has the text of every argument, and `keys` the setting that each of some overrides."""
        self._given = given
        self.namespace, self.log_level = given["namespace"], given["log_level"]
        self.use_sim_time, self.rviz = self.parsed("use_sim_time", bool), self.parsed("rviz", bool)
        self.record = str(Path(given["record"]).expanduser()) if given["record"] else ""
        if self.record and Path(self.record).exists():  # the recorder would end, and the run go on without it
            raise ConfigError(f"record is {self.record}, which exists; name a new folder")
        self.topics = {topic: given[f"{name}_topic"] for name, topic in CAMERA.items()}
        self.nodes = given["nodes"]
        if self.nodes not in ("all", "tracker", "backend"):
            raise ConfigError(f"nodes is {self.nodes!r}; expected all, tracker or backend")
        self.params_file = Path(given["params_file"]).expanduser()
        if not self.params_file.is_file():  # launch would only warn, and go on with the defaults
            raise ConfigError(f"params_file is {self.params_file}, which is not a file")
        kinds = {key: type(value) for key, _, value in Config().settings()}
        self.overrides = {key: self.parsed(name, kinds[key]) for name, key in keys.items() if given[name]}
        Config().updated(self.overrides)
        if serial := self.overrides.get("realsense.serial"):
            self.overrides["realsense.serial"] = f"_{serial}"  # or ROS reads 0381... as a number

    def recorder_command(self) -> list[str]:
        """Records all that a run may use: also the depth's own calibration, the joints and any odometry."""
        depths = [self.topics[CAMERA[name]] for name in ("depth", "raw_depth")]
        names = [*self.topics.values(), *map(info_beside, depths), TF, TF_STATIC]
        prefix = f"/{self.namespace.strip('/')}/".replace("//", "/")
        topics = sorted({name if name.startswith("/") else prefix + name for name in names})
        options = ["--output", self.record, "--topic-types", "nav_msgs/msg/Odometry"]
        return ["ros2", "bag", "record", *options, "--topics", *topics]

    def parsed(self, name: str, kind: type) -> Any:
        text = self._given[name]
        try:
            return _TRUTHS[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise ConfigError(f"{name} is {text!r}; expected {KINDS[kind]}") from None
