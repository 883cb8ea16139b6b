"""Folders in EuRoC's layout: each sensor has a folder with `data.csv` and `sensor.yaml`."""

from dataclasses import replace
from pathlib import Path

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array, invert
from spec_slam.io.calibration import Calibration, read_calibration, read_sensor_yaml, rigid_pose
from spec_slam.io.datasets.folder import ImageList, Layout, in_order, read_imu
from spec_slam.io.text_files import read_fields


def read_euroc(folder: Path, calibration: Calibration | None) -> Layout:
    """`folder` is the one that holds `cam0`."""
    left, right, imu = (folder / name for name in ("cam0", "cam1", "imu0"))
    if calibration is None:
        calibration, T_left_body = read_calibration(left / "sensor.yaml"), invert(mounting(left))
        if right.is_dir():
            calibration = replace(
                calibration, right=read_calibration(right / "sensor.yaml"), T_left_right=T_left_body @ mounting(right)
            )
        if imu.is_dir():
            calibration = replace(calibration, T_camera_imu=T_left_body @ mounting(imu))
    samples = read_imu(imu / "data.csv", 1e-9) if imu.is_dir() and calibration.T_camera_imu is not None else None
    return Layout(calibration, _read_list(left), rights=_read_list(right) if right.is_dir() else [], imu=samples)


def mounting(sensor: Path) -> Array:
    try:
        return rigid_pose(read_sensor_yaml(sensor / "sensor.yaml")["T_BS"]["data"])
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{sensor / 'sensor.yaml'} lacks a rigid T_BS of 16 numbers") from None


def _read_list(sensor: Path) -> ImageList:
    entries = []
    for place, fields in read_fields(sensor / "data.csv"):
        stamp, name, *_ = *fields, ""
        if not (stamp.isdecimal() and len(stamp) < 20 and int(stamp) < 2**63 and name):
            raise InputError(f"{place}: got {','.join(fields)[:60]!r}; expected nanoseconds, a comma and a file name")
        entries.append((int(stamp), sensor / "data" / name))
    return in_order(entries, sensor / "data.csv")
