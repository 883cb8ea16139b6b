"""A hand-held walk around a room's centre, and what an IMU feels along it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, invert, make_pose, to_twist
from spec_slam.types.imu import GRAVITY_M_S2

GYRO_NOISE_RAD_S, ACCEL_NOISE_M_S2 = 2e-4, 2e-3  # per square root of a hertz


@dataclass(frozen=True)
class Walk:
    seed: int = 0
    lap_s: float = 12.0
    radius_m: float = 0.9
    height_m: float = 1.3
    look_down_rad: float = 0.3
    sway_rad: float = 0.06

    def pose(self, time_s: float) -> Array:
        """T_world_camera. The camera looks across the circle, so it both travels and turns."""
        phase = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 6)
        sway = np.sin(np.array([1.3, 2.1, 2.9, 1.7, 3.3]) * time_s + phase[:5])
        bearing = phase[5] + 2 * np.pi * time_s / self.lap_s
        radius_m = self.radius_m + 0.08 * sway[0]
        position_m = [radius_m * np.cos(bearing), radius_m * np.sin(bearing), self.height_m + 0.06 * sway[1]]
        angles = np.array([bearing + 2.4, self.look_down_rad, 0]) + self.sway_rad * sway[2:]
        return make_pose(Rotation.from_euler("ZYX", angles).as_matrix(), position_m) @ T_BODY_OPTICAL

    def imu(self, duration_s: float, rate_hz: float = 200.0) -> Array:
        """Rows of time, angular velocity and specific force, in the optical frame, with noise and bias."""
        step_s, rows = 1e-3, []
        for time_s in np.arange(0, duration_s, 1 / rate_hz):
            before, now, after = (self.pose(time_s + offset_s) for offset_s in (-step_s, 0, step_s))
            turn_rad_s = to_twist(invert(before) @ after)[:3] / (2 * step_s)
            acceleration_m_s2 = (before - 2 * now + after)[:3, 3] / step_s**2
            rows.append([time_s, *turn_rad_s, *now[:3, :3].T @ (acceleration_m_s2 + GRAVITY_M_S2 * np.eye(3)[2])])
        rng = np.random.default_rng(self.seed)
        density = np.array([0] + [GYRO_NOISE_RAD_S] * 3 + [ACCEL_NOISE_M_S2] * 3)
        bias = 10 * density * rng.standard_normal(7)
        return np.asarray(rows + bias + density * np.sqrt(rate_hz) * rng.standard_normal((len(rows), 7)))
