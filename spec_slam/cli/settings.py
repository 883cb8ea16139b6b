"""The config that `--config` and `--set` describe."""

from argparse import Namespace

from spec_slam.core.config import Config
from spec_slam.core.errors import ConfigError
from spec_slam.core.text_files import parse_yaml


def load_config(arguments: Namespace) -> Config:
    config = Config.load(arguments.config) if arguments.config else Config()
    text_keys = {key for key, _, value in config.settings() if isinstance(value, str)}
    for assignment in arguments.set:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ConfigError(f"--set got {assignment!r}; expected KEY=VALUE")
        config = config.updated({key: text if key in text_keys else parse_yaml(text, f"--set {key}", ConfigError)})
    return config
