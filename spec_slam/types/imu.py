"""IMU readings, and the calibration that the back end estimates from them."""

from dataclasses import dataclass

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array

GRAVITY_M_S2 = 9.81

# What the back end has learnt about the IMU.
INERTIAL = np.dtype(
    [
        ("bias", "f8", 6),  # accelerometer, then gyroscope
        ("clock_lead_s", "f8"),  # the IMU's stamp minus the camera's, at one instant
        ("gravity_m_s2", "f8", 3),  # in the odom frame
        ("force_sign", "f8"),  # -1 for an accelerometer that reports gravity instead of specific force
        ("metres_per_unit", "f8"),  # of odometry; 0 while unknown
    ]
)
# The readings between two keyframes, along the camera's axes.
PREINTEGRATED = np.dtype(
    [
        ("duration_s", "f8"),  # 0 if there are none
        ("delta", "f8", 9),  # rotation vector, position and velocity
        ("covariance", "f8", (9, 9)),
        ("jacobian", "f4", (9, 7)),  # by the bias and the clock's lead
        ("bias", "f8", 6),  # as assumed for the integration
        ("lead_s", "f8"),
        ("lever_m", "f8", 3),
    ]
)


@dataclass(frozen=True)
class Imu:
    samples: Array
    """Those since the last frame: rows of seconds, angular velocity (rad/s) and specific force (m/s^2)."""
    T_camera_imu: Array

    def __post_init__(self) -> None:
        if self.samples.ndim != 2 or self.samples.shape[1] != 7:
            raise InputError(f"IMU samples have shape {self.samples.shape}; expected rows of t wx wy wz ax ay az")

    def in_camera_axes(self) -> Array:
        samples, rotation = self.samples[np.isfinite(self.samples).all(1)], self.T_camera_imu[:3, :3]
        return np.column_stack([samples[:, 0], samples[:, 1:4] @ rotation.T, samples[:, 4:] @ rotation.T])


def with_force_sign(samples: Array, sign: float) -> Array:
    return samples if sign > 0 else samples * [1, 1, 1, 1, -1, -1, -1]
