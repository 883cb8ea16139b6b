"""Folders in the TUM RGB-D layout: `rgb.txt` and `depth.txt` list a time and a file on each line."""

import re
from pathlib import Path

from spec_slam.errors import InputError
from spec_slam.io.calibration import Calibration, read_calibration
from spec_slam.io.datasets.folder import ImageList, Layout, in_order, read_imu
from spec_slam.io.text_files import read_lines
from spec_slam.types.trajectory import parse_stamp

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


def read_tum(folder: Path, calibration: Calibration | None) -> Layout:
    depths = _read_list(folder / "depth.txt") if (folder / "depth.txt").exists() else []
    imu = read_imu(folder / "imu.txt", 1.0) if (folder / "imu.txt").exists() else None
    return Layout(calibration or _find_calibration(folder), _read_list(folder / "rgb.txt"), depths, imu=imu)


def _find_calibration(folder: Path) -> Calibration:
    if (folder / "calibration.txt").exists():
        return read_calibration(folder / "calibration.txt")
    if named := re.search(r"(?:freiburg|\bfr)([123])", folder.resolve().name.lower()):
        return _FREIBURG[named[1]]
    return Calibration("a guess")


def _read_list(path: Path) -> ImageList:
    entries = []
    for place, line in read_lines(path):
        seconds, _, name = line.partition(" ")
        if not name:
            raise InputError(f"{place}: got {line[:60]!r}; expected a time and a file name")
        entries.append((parse_stamp(seconds, place), path.parent / name.strip().replace("\\", "/")))
    return in_order(entries, path)
