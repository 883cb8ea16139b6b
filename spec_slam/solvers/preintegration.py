"""Integrates IMU readings between two instants, with GTSAM."""

from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array

_LONGEST_GAP_S = 0.06
_RESTART_S = 1.0


class ImuBuffer:
    """The latest readings, along the camera's axes."""

    def __init__(self, span_s: float) -> None:
        self.samples, self._span_s = np.zeros((0, 7)), span_s

    def add(self, samples: Array) -> None:
        if not len(samples):
            return
        restarted = len(self.samples) and samples[-1, 0] < self.samples[-1, 0] - _RESTART_S
        samples = samples if restarted else np.concatenate([self.samples, samples])
        in_order = samples[:, 0] > np.maximum.accumulate(np.append(-np.inf, samples[:-1, 0]))
        self.samples = samples[in_order & (samples[:, 0] > samples[-1, 0] - self._span_s)]

    def at(self, times_s: Array) -> Array:
        first, last = np.searchsorted(self.samples[:, 0], (times_s[0], times_s[-1]))
        near = self.samples[max(first - 1, 0) : last + 1]
        return np.column_stack([np.interp(times_s, near[:, 0], column) for column in near.T[1:]])

    def preintegrated(self, start_s: float, end_s: float, bias: Array, gravity_m_s2: Array) -> Any | None:
        """GTSAM's preintegrated measurement; None if the readings have a gap."""
        import gtsam  # only rigs with an IMU pay for loading it in the tracker

        first, last = np.searchsorted(self.samples[:, 0], (start_s, end_s))
        times_s = np.concatenate([[start_s], self.samples[first:last, 0], [end_s]])
        steps_s = np.diff(times_s)
        if not len(self.samples) or end_s <= start_s or steps_s.max() > _LONGEST_GAP_S:
            return None
        if not self.samples[0, 0] - _LONGEST_GAP_S < start_s < self.samples[-1, 0] + _LONGEST_GAP_S:
            return None
        measurement = gtsam.PreintegratedImuMeasurements(gtsam.PreintegrationParams(gravity_m_s2), as_bias(bias))
        for reading, step_s in zip(self.at(times_s[:-1] + steps_s / 2), steps_s.tolist(), strict=True):
            if step_s > 0:
                measurement.integrateMeasurement(reading[3:], reading[:3], step_s)
        return measurement


def as_bias(bias: Array) -> Any:
    import gtsam

    return gtsam.imuBias.ConstantBias(bias[:3], bias[3:])


def predicted(measurement: Any, T_world_imu: Array, velocity_m_s: Array, bias: Array) -> tuple[Array, Array]:
    """The pose and velocity at the measurement's end."""
    import gtsam

    state = measurement.predict(gtsam.NavState(gtsam.Pose3(T_world_imu), velocity_m_s), as_bias(bias))
    return state.pose().matrix(), state.velocity()
