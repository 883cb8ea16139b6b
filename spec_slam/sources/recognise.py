"""Tells what kind of recording a path holds."""

from pathlib import Path

from spec_slam.core.config import Config
from spec_slam.core.errors import InputError
from spec_slam.core.recording import Recording
from spec_slam.sources.tum import TumFolder

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")


def open_recording(path: str | Path, config: Config | None = None, calibration: str | Path | None = None) -> Recording:
    path, settings = Path(path).expanduser(), (config or Config()).input
    calibration = Path(calibration).expanduser() if calibration else None
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path.resolve(strict=True)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if path / "rgb.txt" in files:
        return TumFolder(path, settings, calibration)
    if bags := [file for file in files if file.suffix in _BAG_SUFFIXES or file.name == "metadata.yaml"]:
        from spec_slam.sources.bag import Bag  # rosbags is slow to import

        return Bag(path, bags, settings, calibration)
    raise InputError(
        f"{path} is not a recording; expected a bag (.bag, .db3, .mcap or its folder) or a folder with rgb.txt"
    )
