"""Where the camera is in odom, and where it should be next."""

import numpy as np

from spec_slam.core.frame import Frame
from spec_slam.core.geometry import T_BODY_OPTICAL, Array, from_twist, invert, separation, to_twist

_LONGEST_PREDICTION_S = 0.35
_FASTEST_WHEELS_M_S = 20.0  # beyond this, their odometry was reset
_SLIP_SHARE, _VEER_RAD_PER_M = 0.04, 0.02


class Motion:
    def __init__(self) -> None:
        self.T_odom_camera, self.velocity = T_BODY_OPTICAL, np.zeros(6)
        self._frame: Frame | None = None
        self._blind_rad = self._blind_m = 0.0
        self.is_coasting = False

    def steady_guess(self, frame: Frame) -> Array:
        return self.T_odom_camera @ from_twist(self.velocity * self._elapsed_s(frame))

    def measured_guess(self, frame: Frame) -> Array | None:
        """By wheel odometry, if there is any."""
        if self._frame is None or self._frame.T_wheels_camera is None or frame.T_wheels_camera is None:
            return None
        step = invert(self._frame.T_wheels_camera) @ frame.T_wheels_camera
        possible = np.linalg.norm(step[:3, 3]) < _FASTEST_WHEELS_M_S * (frame.stamp_ns - self._frame.stamp_ns) * 1e-9
        return self.T_odom_camera @ step if possible else None

    def velocity_to(self, frame: Frame, T_odom_camera: Array) -> Array:
        elapsed_s = self._elapsed_s(frame)
        return to_twist(invert(self.T_odom_camera) @ T_odom_camera) / elapsed_s if elapsed_s else np.zeros(6)

    def advance(self, frame: Frame, T_odom_camera: Array) -> None:
        self.velocity = self.velocity_to(frame, T_odom_camera)
        self.T_odom_camera, self._frame = T_odom_camera, frame
        self._blind_rad, self._blind_m, self.is_coasting = 0.0, 0.0, False

    def coast(self, frame: Frame) -> bool:
        """Goes on without vision, if another sensor allows."""
        if (pose := self.measured_guess(frame)) is None:
            return False
        turn_rad, shift_m = np.add(separation(self.T_odom_camera, pose), (self._blind_rad, self._blind_m))
        self.advance(frame, pose)
        self._blind_rad, self._blind_m, self.is_coasting = turn_rad, shift_m, True
        return True

    def coasting_covariance(self) -> Array:
        """Of all the way since vision last gave a pose. Wheels err alike from step to step, so deviations add up."""
        turn_rad = 0.002 + _SLIP_SHARE * self._blind_rad + _VEER_RAD_PER_M * self._blind_m
        shift_m = 0.005 + (_SLIP_SHARE + turn_rad / 2) * self._blind_m
        return np.diag([turn_rad**2] * 3 + [shift_m**2] * 3)

    def _elapsed_s(self, frame: Frame) -> float:
        """0 if the last frame is too long ago to predict from."""
        elapsed_s = (frame.stamp_ns - self._frame.stamp_ns) * 1e-9 if self._frame else 0.0
        return elapsed_s * (0 < elapsed_s < _LONGEST_PREDICTION_S)
