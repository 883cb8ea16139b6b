"""Starts one of our nodes by name."""

import sys
from importlib import import_module

from spec_slam.core.errors import SpecSlamError, naming_missing_extras
from spec_slam.core.frugality import be_frugal


def main(name: str) -> int:
    be_frugal()
    try:
        with naming_missing_extras():
            node = getattr(import_module(f"spec_slam.ros.{name}_node"), f"{name.capitalize()}Node")
    except SpecSlamError as error:
        sys.exit(str(error))
    return int(import_module("spec_slam.ros.node").spin(node, name))
