"""Rolling shutter. Rows are exposed one after another, so a moving camera skews its image.

The *skew* is the twist by which the camera moves from the top row to the bottom one. It is predicted from the
velocity and refined with every pose. The readout time is learnt along the way; a global shutter's comes out as 0.
"""

from dataclasses import dataclass, field

import numpy as np

from spec_slam.core.geometry import Array

_READOUT_DRIFT_S, _LONGEST_READOUT_S = 2e-4, 0.05
_VELOCITY_ERROR, _ACCELERATION_ERROR = 0.1, 0.5
_EXTRAPOLATION = 0.5


@dataclass
class Shutter:
    readout_s: float = 0.0
    readout_sigma_s: float = 0.01
    _last_velocity: Array = field(default_factory=lambda: np.zeros(6))

    def predict(self, velocity: Array) -> tuple[Array, Array]:
        """The skew, and the directions (6 x 4) in which it may be wrong, each one deviation long.

        `velocity` is the mean since the last frame. The last direction is an error in the readout time.
        """
        change = velocity - self._last_velocity
        now = velocity + _EXTRAPOLATION * change
        turn_sigma = _VELOCITY_ERROR * np.linalg.norm(now[:3]) + _ACCELERATION_ERROR * np.linalg.norm(change[:3])
        doubt = np.column_stack([np.eye(6, 3) * turn_sigma * self.readout_s, now * self.readout_sigma_s])
        return now * self.readout_s, doubt

    def learn(self, velocity: Array, deviations: Array, variances: Array) -> None:
        """From how far a pose solve moved the skew along each direction of doubt, and how sure it was."""
        self._last_velocity = velocity
        self.readout_s = float(np.clip(self.readout_s + deviations[-1] * self.readout_sigma_s, 0, _LONGEST_READOUT_S))
        self.readout_sigma_s = float(np.hypot(self.readout_sigma_s * np.sqrt(min(variances[-1], 1)), _READOUT_DRIFT_S))
