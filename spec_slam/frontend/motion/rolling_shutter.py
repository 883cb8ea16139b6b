"""Rolling shutter. Rows are exposed one after another, so a moving camera skews its image.

The *skew* is the twist by which the camera moves from the top row to the bottom one. It is predicted from the
velocity and refined with every pose. Unless it is known, the readout time is learnt along the way;
a global shutter's comes out as 0.
"""

from dataclasses import dataclass, field

import numpy as np

from spec_slam.geometry.poses import Array

_READOUT_DRIFT_S, _LONGEST_READOUT_S = 1e-4, 0.05
_VELOCITY_ERROR, _ACCELERATION_ERROR = 0.1, 0.5
_EXTRAPOLATION = 0.5
_MEAN_VELOCITY_RATE = 0.07
_SHARED_ERROR_RAD = 0.004


@dataclass
class RollingShutter:
    readout_s: float = 0.01  # between a global shutter and a slow rolling one
    readout_sigma_s: float = 0.01
    _last_velocity: Array = field(default_factory=lambda: np.zeros(6))
    _mean_velocity: Array = field(default_factory=lambda: np.zeros(6))

    def fix_at(self, readout_s: float) -> None:
        self.readout_s, self.readout_sigma_s = readout_s, 0.0

    def predict(self, velocity: Array) -> tuple[Array, Array]:
        """The skew, and the directions (6 x 4) in which it may be wrong, each one deviation long.

        `velocity` is the mean since the last frame. The last direction is an error in the readout time. In steady
        motion that error skews the landmarks just as it does the image, so only a change of pace reveals it.
        """
        change = velocity - self._last_velocity
        now = velocity + _EXTRAPOLATION * change
        turn_sigma = _VELOCITY_ERROR * np.linalg.norm(now[:3]) + _ACCELERATION_ERROR * np.linalg.norm(change[:3])
        sigma = np.column_stack(
            [np.eye(6, 3) * turn_sigma * self.readout_s, (now - self._mean_velocity) * self.readout_sigma_s]
        )
        return now * self.readout_s, sigma

    def learn(self, velocity: Array, deviations: Array, variances: Array) -> None:
        """Updates the readout time from the solver's correction to the skew and the variance of that correction."""
        surprise_rad_s = np.linalg.norm((velocity - self._mean_velocity)[:3])
        self._last_velocity = velocity
        self._mean_velocity += _MEAN_VELOCITY_RATE * (velocity - self._mean_velocity)
        if not self.readout_sigma_s:
            return
        # The solver assumes independent errors, but those from glare are correlated across landmarks and frames.
        learnt = max(1 - variances[-1], 0)
        believed = 1 / (1 + learnt * (_SHARED_ERROR_RAD / (surprise_rad_s * self.readout_sigma_s + 1e-9)) ** 2)
        step_s = believed * deviations[-1] * self.readout_sigma_s
        self.readout_s = float(np.clip(self.readout_s + step_s, 0, _LONGEST_READOUT_S))
        self.readout_sigma_s = float(np.hypot(self.readout_sigma_s * np.sqrt(1 - believed * learnt), _READOUT_DRIFT_S))
