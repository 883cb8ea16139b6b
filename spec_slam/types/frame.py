"""What a camera gives at one instant."""

from dataclasses import dataclass

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.types.imu import Imu

_LONGEST_RANGE_M, _LOWEST_CAMERA_M = 100.0, 0.03
_RESTART_NS = 1_000_000_000


def _check_image(image: Array, camera: Camera) -> None:
    size = (camera.height, camera.width)
    if image.dtype != np.uint8 or image.shape not in (size, (*size, 3)):
        raise InputError(
            f"got a {image.dtype} image of shape {image.shape}; the calibration expects uint8 of {size}, grey or RGB"
        )


@dataclass(frozen=True)
class RightImage:
    """The second view of a stereo pair, rectified or not."""

    image: Array
    camera: Camera
    T_left_right: Array

    def __post_init__(self) -> None:
        _check_image(self.image, self.camera)
        baseline_m = np.linalg.norm(self.T_left_right[:2, 3])
        if not 0.005 < baseline_m < 5:
            raise InputError(f"the stereo baseline is {baseline_m:g} m; expected 0.005 to 5 m, to the side")


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    image: Array
    """uint8; H x W grey, or H x W x 3 in RGB order."""
    depth_m: Array | None
    """Floating point, H x W, registered to the image. Zero, NaN and infinity all mean no reading.

    None is for a camera that has no depth at all.
    """
    camera: Camera
    depth_stamp_ns: int | None = None
    """Given when depth was not taken at the same instant as the image."""
    T_wheels_camera: Array | None = None
    """The camera's pose by wheel odometry, in any fixed frame."""
    right: RightImage | None = None
    imu: Imu | None = None
    T_base_camera: Array | None = None
    """The camera's pose on a robot, whose frame is level and on the floor. The map starts there."""
    camera_number: int = 0
    """For a robot with several cameras. Each needs depth and `T_base_camera`; the trajectory is that of camera 0."""

    def __post_init__(self) -> None:
        _check_image(self.image, self.camera)
        size = self.image.shape[:2]
        if self.depth_m is None:
            return
        if self.depth_m.shape != size:
            raise InputError(
                f"depth has shape {self.depth_m.shape} and the image {size}; depth must be registered to the image "
                "(with realsense-ros, set align_depth.enable:=true)"
            )
        if self.depth_m.dtype.kind != "f":
            raise InputError(f"depth is {self.depth_m.dtype}; expected floating-point metres")
        sample = self.depth_m[::8, ::8]
        readings = sample[np.isfinite(sample) & (sample > 0)]
        if (readings > _LONGEST_RANGE_M).sum() > 0.9 * len(readings):
            raise InputError(
                f"depth is typically {np.median(readings):g} m, which looks like millimetres; expected metres"
            )


def is_above_floor(T_base_camera: Array | None) -> bool:
    """A mounting without a height is a placeholder, or a hand-held camera's housing."""
    return T_base_camera is not None and bool(T_base_camera[2, 3] > _LOWEST_CAMERA_M)


def follows(stamp_ns: int, last_ns: int | None) -> bool:
    """Duplicate, zero and slightly backward stamps are faults. A long step back is a recording that starts again."""
    return last_ns is None or stamp_ns > last_ns or 0 < stamp_ns < last_ns - _RESTART_NS
