"""Folders in the layout of KITTI's odometry set: `times.txt`, `calib.txt` and rectified images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import make_pose
from spec_slam.io.calibration import Calibration
from spec_slam.io.datasets.folder import ImageList, Layout, in_order
from spec_slam.io.text_files import parse_numbers, read_lines
from spec_slam.types.trajectory import parse_stamp


def read_kitti(folder: Path, calibration: Calibration | None) -> Layout:
    left = 0 if (folder / "image_0").is_dir() else 2  # the grey pair, or the colour one
    stamps_ns = [parse_stamp(line, place) for place, line in read_lines(folder / "times.txt")]

    def images(camera: int) -> ImageList:
        entries = [(stamp_ns, folder / f"image_{camera}/{at:06}.png") for at, stamp_ns in enumerate(stamps_ns)]
        return in_order(entries, folder / "times.txt")

    calibration = calibration or _read_projections(folder / "calib.txt", left)
    return Layout(calibration, images(left), rights=images(left + 1) if (folder / f"image_{left + 1}").is_dir() else [])


def _read_projections(path: Path, left: int) -> Calibration:
    rows = {line.partition(":")[0]: parse_numbers(line.partition(":")[2], place) for place, line in read_lines(path)}
    projections = [rows.get(f"P{camera}", []) for camera in (left, left + 1)]
    if any(len(p) != 12 or not p[0] for p in projections):
        raise InputError(f"{path} lacks P{left} and P{left + 1} with 12 numbers each")
    first, second = (Calibration(str(path), (p[0], p[5], p[2], p[6]), readout_s=0.0) for p in projections)
    baseline_m = (projections[0][3] - projections[1][3]) / projections[0][0]
    return replace(first, right=second, T_left_right=make_pose(np.eye(3), [baseline_m, 0, 0]))
