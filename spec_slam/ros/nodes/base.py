"""What all our nodes share: settings as parameters, topic names, and a clean start and stop."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity, get_logger
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions

from spec_slam.config import Config
from spec_slam.errors import SpecSlamError, naming_missing_extras
from spec_slam.runtime.exit_status import REFUSED
from spec_slam.runtime.signals import stop_signals

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Replayed to a node that starts late.
BACKLOG = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_UNNAMED = "_NODE_NAME_UNKNOWN_"  # until a publisher's node has been discovered
_FAULT_STANDS_S = 3.0
_RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class SlamNode(Node):
    datagram_bytes = 1400
    """See fastdds.xml. Nodes that send images use larger ones, which cost less."""
    dds_profile = "fastdds.xml"

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.stopping, self._faults = Event(), dict[str, float]()
        self._job: Callable[[], None] | None = None
        self._work: Future[None] | None = None
        given = {key: each.value for key, each in self.get_parameters_by_prefix("").items()}
        self.config = Config().updated(
            {key: value for key, value in given.items() if not key.startswith(_RCLPY_PARAMETERS)}
        )
        for key, setting, value in self.config.settings():
            if key in given:
                self.undeclare_parameter(key)
            self.declare_parameter(
                key, value, ParameterDescriptor(description=setting.metadata["meaning"], read_only=key != "map.path")
            )

    def finish(self, error: BaseException | None) -> None:
        """Called once spinning has ended, while topics still work."""
        if self._work:
            self._work.result()

    def report_fault(self, text: str) -> None:
        """It is logged when it begins, and stands in the diagnostics while it keeps being reported."""
        if text not in self._standing_faults():
            self.get_logger().error(text)
        self._faults = self._standing_faults() | {text: time.monotonic()}

    @property
    def fault(self) -> str:
        return "; ".join(self._standing_faults())

    def _standing_faults(self) -> dict[str, float]:
        return {text: at_s for text, at_s in self._faults.items() if time.monotonic() - at_s < _FAULT_STANDS_S}

    def others_publishing(self, topic: str) -> list[Any]:
        own = self.get_name(), self.get_namespace()
        found = self.get_publishers_info_by_topic(topic)
        return [each for each in found if (each.node_name, each.node_namespace) != own and each.node_name != _UNNAMED]

    def work_on(self, job: Callable[[], None]) -> None:
        """It will run on a thread of its own, so that callbacks go on. The node stops when it does."""
        self._job = job

    def spin_until(self, signalled: Event) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        if self._job:
            self._work = ThreadPoolExecutor(1).submit(self._job)
            self._work.add_done_callback(lambda _: self.stopping.set())
        try:
            while not (signalled.is_set() or self.stopping.is_set()):
                executor.spin_once(timeout_sec=0.1)
        finally:
            self.stopping.set()
            self.finish(sys.exception())


class CameraNode(SlamNode):
    datagram_bytes = 65000


class _ToRosLog(logging.Handler):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._logger = get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line that logs.
        if record.levelno >= LoggingSeverity.WARN:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def spin(make_node: type[SlamNode], name: str) -> int:
    """Runs a node until it or a signal asks to stop, and gives the exit status."""
    if "FASTDDS_DEFAULT_PROFILES_FILE" not in os.environ:
        os.environ.setdefault("FASTRTPS_DEFAULT_PROFILES_FILE", str(Path(__file__).parents[1] / make_node.dds_profile))
    os.environ["SPEC_SLAM_DATAGRAM_BYTES"] = str(make_node.datagram_bytes)
    signalled, constructing = Event(), Event()

    def on_signal(*_: object) -> None:
        signalled.set()
        if constructing.is_set():  # it may be compiling, for longer than launch will wait
            os._exit(0)  # an exception would be swallowed inside the compiler, and there is nothing to save yet

    for number in stop_signals():
        signal.signal(number, on_signal)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    logging.getLogger("spec_slam").addHandler(_ToRosLog("spec_slam"))
    logging.getLogger("spec_slam").setLevel(logging.INFO)
    try:
        constructing.set()
        with naming_missing_extras():
            node = make_node(name)
        constructing.clear()
        gc.collect()
        gc.freeze()  # or each full collection would walk all of Numba's objects, for two frames' time
        node.spin_until(signalled)
        node.destroy_node()
    except SpecSlamError as error:
        get_logger("spec_slam").fatal(str(error))
        return REFUSED
    finally:
        constructing.clear()
        gc.unfreeze()  # Open3D fails the exit if its memory has not been freed
        rclpy.shutdown()
    return 0
