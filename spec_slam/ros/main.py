"""Starts one of our nodes by name."""

from importlib import import_module

from spec_slam.core.threads import use_one_thread


def main(name: str) -> int:
    use_one_thread()
    node = getattr(import_module(f"spec_slam.ros.{name}_node"), f"{name.capitalize()}Node")
    return int(import_module("spec_slam.ros.node").spin(node, name))
