"""Tells what kind of recording a path holds."""

from pathlib import Path

from spec_slam.core.config import Config
from spec_slam.core.errors import InputError
from spec_slam.core.recording import Recording
from spec_slam.sources.calibration import given_calibration
from spec_slam.sources.euroc import read_euroc
from spec_slam.sources.folder import ImageFolder
from spec_slam.sources.kitti import read_kitti
from spec_slam.sources.tum import read_tum

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")


def open_recording(path: str | Path, config: Config | None = None) -> Recording:
    path, settings = Path(path).expanduser(), (config or Config()).input
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path.resolve(strict=True)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    calibration = given_calibration(settings)
    for folder, mark, read in (
        (path, "rgb.txt", read_tum),
        (path / "mav0", "cam0", read_euroc),
        (path, "cam0", read_euroc),
        (path, "times.txt", read_kitti),
    ):
        if (folder / mark).exists():
            return ImageFolder(path, read(folder, calibration), settings)
    if bags := [file for file in files if file.suffix in _BAG_SUFFIXES or file.name == "metadata.yaml"]:
        from spec_slam.sources.bag import Bag  # rosbags is slow to import

        return Bag(path, bags, settings, calibration)
    raise InputError(f"{path} is not a recording; expected a bag (.bag, .db3, .mcap), or a TUM, EuRoC or KITTI folder")
