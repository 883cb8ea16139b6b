"""The true poses that come with a data set. They serve only to report errors."""

import logging
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.datasets.euroc import mounting
from spec_slam.io.text_files import read_columns, read_rows
from spec_slam.types.trajectory import Trajectory

_log = logging.getLogger(__name__)


def read_truth(folder: Path) -> Trajectory | None:
    """A faulty file costs the report its errors, and the run nothing."""
    euroc = (folder / "mav0" if (folder / "mav0").is_dir() else folder) / "state_groundtruth_estimate0/data.csv"
    kitti = folder.resolve().parent.parent / f"poses/{folder.resolve().name}.txt"
    try:
        if (folder / "groundtruth.txt").exists():
            rows = _finite_rows(folder / "groundtruth.txt", 8)
            return _in_order(1e9 * rows[:, 0], _poses(rows[:, 1:4], rows[:, 4:]))
        if euroc.exists():
            rows = _finite_rows(euroc, 8)
            T_world_body = _poses(rows[:, 1:4], rows[:, [5, 6, 7, 4]])
            return _in_order(rows[:, 0], T_world_body @ mounting(euroc.parents[1] / "cam0"))
        if kitti.exists():
            matrices = _finite_rows(kitti, 12).reshape(-1, 3, 4)
            poses = _poses(matrices[..., 3], Rotation.from_matrix(matrices[..., :3]).as_quat())
            return _in_order(1e9 * _finite_rows(folder / "times.txt", 1)[:, 0], poses)
    except (InputError, ValueError) as error:
        _log.warning("the true poses cannot be used, so the report has no errors: %s", error)
    return None


def _finite_rows(path: Path, width: int) -> Array:
    read = read_columns if path.suffix == ".csv" else read_rows
    table = np.reshape(read(path, width, str(width)), (-1, width))
    return table[np.isfinite(table).all(1)]


def _poses(positions_m: Array, xyzw: Array) -> Array:
    poses = np.tile(np.eye(4), (len(xyzw), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(xyzw).as_matrix(), positions_m
    return poses


def _in_order(stamps_ns: Array, poses: Array) -> Trajectory:
    if not 0 < len(stamps_ns) == len(poses):
        raise InputError(f"there are {len(poses)} poses for {len(stamps_ns)} times")
    order = np.argsort(stamps_ns)
    return Trajectory(stamps_ns[order].astype(np.int64), poses[order])
