"""Starts one of our nodes by name."""

import os
import signal
import sys
import traceback
from importlib import import_module

from spec_slam.errors import SpecSlamError, naming_missing_extras
from spec_slam.runtime.exit_status import CRASHED, REFUSED
from spec_slam.runtime.process import configure_process
from spec_slam.runtime.signals import stop_signals


def main(name: str) -> int:
    configure_process()
    for number in stop_signals():  # the imports take a while, and leave nothing to clean up
        signal.signal(number, lambda *_: os._exit(0))
    try:
        with naming_missing_extras():
            node = getattr(import_module(f"spec_slam.ros.nodes.{name}"), f"{name.capitalize()}Node")
        return int(import_module("spec_slam.ros.nodes.base").spin(node, name))
    except SpecSlamError as error:
        print(error, file=sys.stderr)
        return REFUSED
    except Exception:
        traceback.print_exc()
        return CRASHED
    finally:
        # A Ctrl-C comes twice: from the terminal, and from launch. Python drops its handlers as it exits.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
