"""The exceptions that a user can act on. Each message fits one line and names the offending value."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {"torch": "train", "onnx": "train", "OpenEXR": "train", "pyrealsense2": "realsense"}


class SpecSlamError(Exception):
    """Base of every error that spec_slam raises on purpose."""


class InputError(SpecSlamError):
    """A recording, image or calibration cannot be used."""


class DamagedImageError(InputError):
    """One image cannot be decoded. The rest of its recording may be sound."""


class ConfigError(SpecSlamError):
    """A configuration key or value is not valid."""


class OutputError(SpecSlamError):
    """Results cannot be written where they were asked for."""


class BackendError(SpecSlamError):
    """The back end's process has died."""


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        if "libusb" in str(error):
            raise SpecSlamError("the RealSense SDK needs libusb; run: sudo apt install libusb-1.0-0") from None
        if extra := _EXTRAS.get(error.name or ""):
            raise SpecSlamError(
                f"this needs {error.name}; in spec_slam's source folder, run: pip install '.[{extra}]'"
            ) from None
        raise
