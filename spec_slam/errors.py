"""The exceptions that a user can act on. Each message fits one line and names the offending value."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {
    "torch": "train",
    "onnx": "train",
    "OpenEXR": "train",
    "pyrealsense2": "realsense",
    "open3d": "dense",
    "trimesh": "train",
    "transformers": "objects",
    "safetensors": "objects",
}
_SYSTEM_LIBRARIES = {"libusb": "libusb-1.0-0", "libGL": "libgl1 libegl1", "libEGL": "libgl1 libegl1"}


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


class DetectorError(SpecSlamError):
    """The object detector's weights cannot be had."""


class BackendError(SpecSlamError):
    """The back end's process has died."""


@contextmanager
def naming_missing_extras(wanted: str = "") -> Iterator[None]:
    """`wanted` names the extra, where several have the library."""
    try:
        yield
    except ImportError as error:
        for library, package in _SYSTEM_LIBRARIES.items():
            if library in str(error):
                raise SpecSlamError(f"this needs {library}; run: sudo apt install {package}") from None
        if extra := _EXTRAS.get(error.name or ""):
            raise SpecSlamError(
                f"this needs {error.name}; in spec_slam's source folder, run: pip install '.[{wanted or extra}]'"
            ) from None
        raise
