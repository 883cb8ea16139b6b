"""Every setting, once. The YAML file and the ROS parameters come from these classes.

The launch files import this under the system's Python, so YAML is imported only where it is used.
"""

import difflib
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from spec_slam.errors import ConfigError

Value = TypeVar("Value")
SENSORS = RGBD, STEREO, MONO = "rgbd", "stereo", "mono"
NO_MASK = {"mask.network": False, "mask.record": False}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def _setting(default: Value, meaning: str, limits: tuple[float, float] | None = None) -> Value:
    return field(default=default, metadata={"meaning": meaning, "limits": limits})


@dataclass(frozen=True)
class InputConfig:
    sensor: str = _setting("", "rgbd, stereo or mono. Empty: the best that a recording has; live, rgbd or stereo.")
    imu: bool = _setting(True, "Use the IMU, if there is one.")
    calibration: str = _setting("", "A calibration file that overrides the input's own.")
    mask: str = _setting("", "An image that is black where the camera's view is not to be tracked.")
    colour_topic: str = _setting("", "The image topic of a bag with several cameras. Empty: find it.")
    depth_topic: str = _setting("", "The bag's depth topic. Empty: find it.")
    more_cameras: str = _setting(
        "", "Further live cameras, by their topics' prefixes, such as `rear/rear`. A bag's are found."
    )
    wheels: bool = _setting(True, "Use wheel odometry, if there is any.")
    wheel_topic: str = _setting("", "The wheels' nav_msgs/Odometry. Empty: find it.")
    png_depth_per_m: float = _setting(
        0.0, "Units per metre in a folder's depth images. 0: TUM's 5000, if that is plausible.", (0, 65535)
    )


@dataclass(frozen=True)
class TrackingConfig:
    features: int = _setting(400, "Landmarks to keep in view. Fewer is faster.", (100, 2000))
    camera_height_m: float = _setting(
        0.0, "A single camera's height above level ground, for scale. 0: unknown.", (0, 100)
    )
    readout_ms: float = _setting(
        -1.0, "The rolling shutter's; 0 is global. -1: the input's, or else learnt.", (-1, 100)
    )
    calibration_error: float = _setting(
        0.01, "The share by which the calibration may be off. It widens the covariance.", (0, 0.2)
    )
    max_depth_m: float = _setting(10.0, "Depth readings beyond this are ignored.", (0.5, 100))


@dataclass(frozen=True)
class MaskConfig:
    network: bool = _setting(True, "Weight landmarks by the uncertainty network.")
    record: bool = _setting(True, "Weight landmarks by their own record of consistency.")
    weights: str = _setting("", "An ONNX file from `spec-slam train uncertainty`. Empty: the shipped one.")


@dataclass(frozen=True)
class BackendConfig:
    window: int = _setting(6, "Keyframes that each local bundle adjustment moves.", (2, 50))
    close_loops: bool = _setting(True, "Recognise places, to close loops and to rejoin the map after being lost.")


@dataclass(frozen=True)
class MapConfig:
    path: str = _setting("", "The map to start from. The `backend` node makes it if need be, and keeps it up to date.")
    localize: bool = _setting(False, "Find the pose in that map, and leave its file as it is.")
    start_pose: str = _setting(
        "", "Where the robot starts in that map: `x, y, yaw` in metres and radians. Empty: find it."
    )

    pictures: bool = _setting(
        False, "Keep each keyframe's picture, for `export --format`. `run` does on videos and pictures."
    )

    @property
    def start(self) -> tuple[float, ...]:
        words = self.start_pose.replace(",", " ").split()
        with suppress(ValueError):
            if len(words) in (0, 3) and all(math.isfinite(float(word)) for word in words):
                return tuple(map(float, words))
        raise ConfigError(f"map.start_pose is {self.start_pose!r}; expected three numbers, as in `1.5, -2, 3.14`")


@dataclass(frozen=True)
class DenseConfig:
    enabled: bool = _setting(
        False, "Keep a snapshot of each keyframe in the map, and build a mesh and a grid from them."
    )
    mesh: bool = _setting(True, "Off: only the grid, which is faster and needs no Open3D.")
    voxel_m: float = _setting(
        0.0, "The mesh's resolution. 0: to suit the scene. A large map gets a coarser one.", (0, 0.5)
    )
    finishes: bool = _setting(True, "Tell matte from glossy and mirror-like surfaces, and clean their depth by that.")
    reflectors: bool = _setting(True, "Find mirrors and panes, and make them walls.")
    cell_m: float = _setting(0.05, "The occupancy grid's resolution.", (0.02, 0.5))
    min_height_m: float = _setting(0.08, "What is lower than this above the floor is no obstacle.", (0.02, 5))
    max_height_m: float = _setting(1.5, "The robot passes under what is higher than this.", (0.1, 10))


@dataclass(frozen=True)
class ObjectsConfig:
    enabled: bool = _setting(False, "Keep a snapshot of each keyframe in the map, and find objects in them.")
    detector: str = _setting("facebook/detr-resnet-50", "A DETR: its name on the Hugging Face hub, or its folder.")
    segmenter: str = _setting("facebook/sam2.1-hiera-tiny", "A SAM 2, likewise, to turn boxes into masks. Empty: none.")
    priors: str = _setting("", "A folder of priors from `spec-slam train shapes`, to add to the shipped ones.")
    classes: str = _setting("", "Names such as `chair, cup`: the node takes masks from a topic, and runs no detector.")


@dataclass(frozen=True)
class RosConfig:
    map_frame: str = _setting("map", "The frame that loop closures keep true.")
    odom_frame: str = _setting("odom", "The frame in which the pose never jumps.")
    base_frame: str = _setting("base_link", "The robot's frame. The transform tree says where the camera sits on it.")
    publish_odom_tf: bool = _setting(True, "Broadcast odom to the robot, unless another node does.")
    publish_map_tf: bool = _setting(True, "Broadcast map to odom.")
    output_dir: str = _setting("", "Where the back end writes its map, and trajectories when it stops.")


@dataclass(frozen=True)
class ReplayConfig:
    path: str = _setting("", "The recording that the `replay` node plays. `demo` is the simulated room.")
    rate: float = _setting(1.0, "Speed, relative to the recording's.", (0.01, 1000))
    wait: bool = _setting(False, "Wait for the tracker after each frame, so that none is lost.")
    start_s: float = _setting(0.0, "How much of the recording's start to skip.", (0, 1e6))
    paused: bool = _setting(False, "Wait for the `spec_slam/pause` service to be called with false.")
    loop: bool = _setting(False, "Start again at the end.")


@dataclass(frozen=True)
class RealSenseConfig:
    serial: str = _setting("", "Which camera. Empty: the first.")
    width: int = _setting(640, "Of the images.", (96, 4096))
    height: int = _setting(480, "Of the images.", (96, 4096))
    fps: int = _setting(30, "Frames per second.", (1, 300))
    path: str = _setting("", "A recording by the SDK, to play instead of a camera.")


@dataclass(frozen=True)
class GoProConfig:
    source: str = _setting(
        "", "A video file, a stream's URL or a capture card such as /dev/video0. Empty: webcam mode."
    )
    address: str = _setting("", "HOST or HOST:PORT of the camera, for webcam mode. Empty: the one on USB.")
    port: int = _setting(8554, "The UDP port on which webcam mode's video arrives.", (1, 65535))


@dataclass(frozen=True)
class Config:
    input: InputConfig = InputConfig()
    tracking: TrackingConfig = TrackingConfig()
    mask: MaskConfig = MaskConfig()
    backend: BackendConfig = BackendConfig()
    map: MapConfig = MapConfig()
    dense: DenseConfig = DenseConfig()
    objects: ObjectsConfig = ObjectsConfig()
    ros: RosConfig = RosConfig()
    replay: ReplayConfig = ReplayConfig()
    realsense: RealSenseConfig = RealSenseConfig()
    gopro: GoProConfig = GoProConfig()

    def __post_init__(self) -> None:
        for key, setting, value in self.settings():
            kind, limits = type(setting.default), setting.metadata["limits"]
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise ConfigError(f"{key} is {value!r}; expected {KINDS[kind]}")
            if kind is str and "\0" in value:
                raise ConfigError(f"{key} is {value!r}; expected text without a null character")
            if limits and not limits[0] <= value <= limits[1]:
                raise ConfigError(f"{key} is {value!r}; expected {limits[0]} to {limits[1]}")

        if self.input.sensor not in ("", *SENSORS):
            raise ConfigError(f"input.sensor is {self.input.sensor!r}; expected {', '.join(SENSORS)} or nothing")
        if (low_m := self.dense.min_height_m) >= (high_m := self.dense.max_height_m):
            raise ConfigError(f"dense.min_height_m is {low_m}; expected less than dense.max_height_m, {high_m}")

    @property
    def takes_snapshots(self) -> bool:
        return self.dense.enabled or self.objects.enabled or self.map.pictures

    def settings(self) -> Iterator[tuple[str, Field[Any], Any]]:
        """Dotted key, description and value of each."""
        for section in fields(self):
            values = getattr(self, section.name)
            for setting in fields(values):
                yield f"{section.name}.{setting.name}", setting, getattr(values, setting.name)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with the dotted keys changed."""
        keys = [key for key, _, _ in self.settings()]
        config = self
        for key, value in changes.items():
            if key not in keys:
                nearest = difflib.get_close_matches(key, keys, 1, 0)[0]
                raise ConfigError(f"unknown setting {key!r}; the nearest is {nearest!r}")
            section, name = key.split(".")
            config = replace(config, **{section: replace(getattr(config, section), **{name: value})})
        return config

    def without_mask(self) -> Self:
        return self.updated(NO_MASK)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From plain YAML, or from a ROS parameter file with the settings under `/**`."""
        from spec_slam.io.documents import read_yaml

        document = read_yaml(Path(path), ConfigError)
        if isinstance(document.get("/**"), dict):
            document = document["/**"].get("ros__parameters") or {}
            document.pop("use_sim_time", None)
        try:
            return cls().updated(dict(_dotted(document)))
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    def to_yaml(self) -> str:
        from spec_slam.io.documents import yaml_text

        return yaml_text(asdict(self))


def _dotted(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif prefix or value is not None:  # a section whose lines are all commented out is empty
            yield f"{prefix}{key}", value
