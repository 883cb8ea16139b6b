"""Finds a plugged-in RealSense, says why if it cannot, and finds it again after it was unplugged."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from threading import Event
from typing import Any

import pyrealsense2 as rs

from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.io.realsense.device import RealSense
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_SILENCE_S, _RETRY_S = 3.0, 1.0
_USB_DEVICES = Path("/sys/bus/usb/devices")
_PERMISSION_HINT = "install librealsense's udev rules (99-realsense-libusb.rules) and plug it in again"


def live_frames(
    query_devices: Callable[[], Iterable[Any]], config: Config, stopping: Event
) -> Iterator[tuple[RealSense, Frame]]:
    complaint, told, was_reopened = "", set[str](), False
    while not stopping.is_set():
        try:
            device = _find(query_devices(), config.realsense.serial, told)
            camera, began_s = RealSense(device, config), time.monotonic()
            for count, frame in enumerate(camera.frames(lambda pause_s: pause_s > _SILENCE_S or stopping.is_set())):
                if not count:
                    complaint = ""
                    _log.info("streaming %s%s", camera.sensor, " and the IMU" * camera.has_imu)
                yield camera, frame
            problem = f"the RealSense sends no {camera.silent} images; is it unplugged? Opening it again"
            must_reset = was_reopened and time.monotonic() - began_s < 2 * _SILENCE_S and not stopping.is_set()
            was_reopened = not must_reset
            if must_reset:
                problem = f"the RealSense still sends no {camera.silent} images; resetting it"
                device.hardware_reset()
        except InputError as error:
            problem = str(error)
        except RuntimeError as error:  # all that the SDK raises
            denied = any(word in str(error).lower() for word in ("permission", "access", "power state"))
            hint = _PERMISSION_HINT if denied else "is another program using it?"
            problem = f"the RealSense cannot be opened: {error}; {hint}"
        if problem != complaint and not stopping.is_set():
            _log.warning("%s", complaint := problem)
        stopping.wait(_RETRY_S)


def _find(present: Iterable[Any], serial: str, told: set[str]) -> Any:
    devices = {_about(device, rs.camera_info.serial_number): device for device in present}
    # realsense-ros wants an underscore before the number, so that it stays text.
    serial = serial.lstrip("_")
    device = devices.get(serial) if serial else next(iter(devices.values()), None)
    if device is None and devices:
        raise InputError(f"no RealSense has the serial number {serial}; there are {', '.join(devices)}")
    if device is None:
        on_usb = any("RealSense" in product.read_text(errors="replace") for product in _USB_DEVICES.glob("*/product"))
        raise InputError(
            f"a RealSense is on USB but cannot be opened; {_PERMISSION_HINT}"
            if on_usb
            else "no RealSense is plugged in"
        )
    if _about(device, rs.camera_info.usb_type_descriptor).startswith("2") and "usb" not in told:
        told.add("usb")
        _log.warning(
            "the RealSense is on a USB 2 link, which offers few modes and drops frames; use a USB 3 port and cable"
        )
    return device


def _about(device: Any, fact: Any) -> str:
    return str(device.get_info(fact)) if device.supports(fact) else ""
