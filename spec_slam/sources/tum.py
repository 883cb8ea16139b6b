"""Folders in the TUM RGB-D layout: `rgb.txt` and `depth.txt` list a time and a file on each line."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spec_slam.core.config import InputConfig
from spec_slam.core.errors import DamagedImageError, InputError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array
from spec_slam.core.recording import Recording
from spec_slam.core.text_files import read_lines
from spec_slam.core.trajectory import nearest_stamps, parse_stamp
from spec_slam.sources.calibration import Calibration, read_calibration
from spec_slam.sources.images import DEPTH, in_metres, read_image
from spec_slam.sources.pairing import SAME_INSTANT_NS

_log = logging.getLogger(__name__)

# As the data set's authors publish them (Sturm et al. 2012).
_FREIBURG = {
    "1": Calibration(
        "Freiburg 1", (517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633), (640, 480)
    ),
    "2": Calibration(
        "Freiburg 2", (520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172), (640, 480)
    ),
    "3": Calibration("Freiburg 3", (535.4, 539.2, 320.1, 247.6), (), (640, 480)),
}


class TumFolder(Recording):
    def __init__(self, folder: Path, config: InputConfig, calibration: Path | None) -> None:
        self.name, self._config = folder.resolve().name, config
        self._calibration = _find_calibration(folder, calibration)
        self._images, self._depths = _read_list(folder / "rgb.txt"), _read_list(folder / "depth.txt")
        self.frame_count = len(self._images)
        image_ns, depth_ns = (np.array([stamp_ns for stamp_ns, _ in each]) for each in (self._images, self._depths))
        nearest = nearest_stamps(image_ns, depth_ns)
        self._partners = np.where(np.abs(depth_ns[nearest] - image_ns) <= SAME_INSTANT_NS, nearest, -1)
        if self._partners.max() < 0:
            raise InputError(f"{folder}: no time in depth.txt is within 20 ms of one in rgb.txt; expected one clock")

    def frames(self) -> Iterator[Frame]:
        camera = None
        for (stamp_ns, path), partner in zip(self._images, self._partners, strict=True):
            try:
                image = read_image(path)
            except DamagedImageError as error:
                _log.warning("%s; skipped", error)
                continue
            camera = camera or self._calibration.camera(image.shape[1], image.shape[0])
            depth_m, depth_stamp_ns = self._depth(partner)
            try:
                yield Frame(stamp_ns, image, depth_m, camera, depth_stamp_ns)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    def _depth(self, index: int) -> tuple[Array | None, int | None]:
        if index >= 0:
            stamp_ns, path = self._depths[index]
            try:
                return in_metres(read_image(path, DEPTH), self._config.png_depth_per_m, path), stamp_ns
            except DamagedImageError as error:
                _log.warning("%s; tracking that frame without depth", error)
        return None, None


def _find_calibration(folder: Path, given: Path | None) -> Calibration:
    if given or (folder / "calibration.txt").exists():
        return read_calibration(given or folder / "calibration.txt")
    if named := re.search(r"(?:freiburg|\bfr)([123])", folder.resolve().name.lower()):
        return _FREIBURG[named[1]]
    raise InputError(f"{folder} has no calibration.txt; write `fx fy cx cy` into one, or give --calibration")


def _read_list(path: Path) -> list[tuple[int, Path]]:
    entries = []
    for place, line in read_lines(path):
        seconds, _, name = line.partition(" ")
        if not name:
            raise InputError(f"{place}: got {line[:60]!r}; expected a time and a file name")
        entries.append((parse_stamp(seconds, place), path.parent / name.strip().replace("\\", "/")))
    if not entries:
        raise InputError(f"{path} lists no images")
    return sorted(entries, key=lambda entry: entry[0])
