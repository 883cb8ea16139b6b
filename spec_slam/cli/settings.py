"""The config that the command line describes."""

from argparse import Namespace
from typing import Any

from spec_slam.config import NO_MASK, Config
from spec_slam.errors import ConfigError
from spec_slam.io.documents import parse_yaml

_OPTIONS = {"sensor": "input.sensor", "calibration": "input.calibration", "map": "map.path"}
_FLAGS: dict[str, dict[str, Any]] = {
    "no_imu": {"input.imu": False},
    "no_wheels": {"input.wheels": False},
    "no_mask": NO_MASK,
    "dense": {"dense.enabled": True},
    "objects": {"objects.enabled": True},
    "localize": {"map.localize": True},
}


def load_config(arguments: Namespace) -> Config:
    config = Config.load(arguments.config) if arguments.config else Config()
    text_keys = {key for key, _, value in config.settings() if isinstance(value, str)}
    for assignment in arguments.set:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ConfigError(f"--set got {assignment!r}; expected KEY=VALUE")
        config = config.updated({key: text if key in text_keys else parse_yaml(text, f"--set {key}", ConfigError)})
    options = {key: str(value) for name, key in _OPTIONS.items() if (value := getattr(arguments, name, None))}
    for name, changes in _FLAGS.items():
        options |= changes if getattr(arguments, name, False) else {}
    return config.updated(options)
