"""Tells what kind of recording a path holds. Each kind's libraries are slow to import, and load only for it."""

from pathlib import Path
from typing import TYPE_CHECKING

from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.io.calibration import given_calibration
from spec_slam.io.datasets.euroc import read_euroc
from spec_slam.io.datasets.folder import ImageFolder
from spec_slam.io.datasets.kitti import read_kitti
from spec_slam.io.datasets.pictures import Pictures, pictures_in
from spec_slam.io.datasets.tum import read_tum
from spec_slam.io.recording import Recording

if TYPE_CHECKING:
    from spec_slam.io.bags.bag_files import BagFiles

_BAGS = (".bag", ".bag.active", ".db3", ".mcap", "metadata.yaml")
_VIDEOS = (".mp4", ".lrv", ".360", ".mov", ".mkv", ".avi", ".webm", ".ts", ".m4v")
_LAYOUTS = (
    ("", "rgb.txt", read_tum),
    ("mav0", "cam0", read_euroc),
    ("", "cam0", read_euroc),
    ("", "times.txt", read_kitti),
)


def open_recording(path: str | Path, config: Config | None = None) -> Recording:
    path, config = Path(path).expanduser(), config or Config()
    calibration = given_calibration(config.input)
    if files := bag_files(path):
        if any(topic.startswith("/device_0/") for topic in files.topics):
            from spec_slam.io.realsense.recording import RealSenseFile

            return RealSenseFile(files.parts[0], config, calibration)
        from spec_slam.io.bags.bag import Bag

        return Bag(path.name, files, config, calibration)
    for inner, mark, read in _LAYOUTS:
        if (path / inner / mark).exists():
            return ImageFolder(path, read(path / inner, calibration), config.input)
    if path.suffix.lower() in _VIDEOS:
        from spec_slam.io.gopro.video import Video

        return Video(path, config.input, calibration)
    if path.is_dir() and len(pictures_in(path)) > 1:
        return Pictures(path, config.input, calibration)
    raise InputError(f"{path} is not a recording; expected a bag, a video, pictures, or a TUM, EuRoC or KITTI folder")


def bag_files(path: Path) -> "BagFiles | None":
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path.resolve(strict=True)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    bags = [file for file in files if file.name.endswith(_BAGS)]
    if not bags or any((path / inner / mark).exists() for inner, mark, _ in _LAYOUTS):
        return None
    from spec_slam.io.bags.bag_files import BagFiles

    return BagFiles(path, bags)
