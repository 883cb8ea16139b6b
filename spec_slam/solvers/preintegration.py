"""Integrates IMU readings between two instants, with GTSAM."""

from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array, rotation_vectors, rotations
from spec_slam.types.imu import PREINTEGRATED

_LONGEST_GAP_S = 0.06
_RESTART_S = 1.0
_LEAST_DENSITIES = np.array([1e-4, 1e-3])  # rad/s and m/s^2, per square root of a hertz
_UNMODELLED = 2.0  # errors of scale and alignment add to the white noise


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

    def preintegrated(
        self, start_s: float, end_s: float, bias: Array, gravity_m_s2: Array, densities: Array | None = None
    ) -> Any | None:
        """GTSAM's preintegrated measurement; None if the readings have a gap."""
        import gtsam  # only rigs with an IMU pay for loading it in the tracker

        first, last = np.searchsorted(self.samples[:, 0], (start_s, end_s))
        times_s = np.concatenate([[start_s], self.samples[first:last, 0], [end_s]])
        steps_s = np.diff(times_s)
        if not len(self.samples) or end_s <= start_s or steps_s.max() > _LONGEST_GAP_S:
            return None
        if not self.samples[0, 0] - _LONGEST_GAP_S < start_s < self.samples[-1, 0] + _LONGEST_GAP_S:
            return None
        settings = gtsam.PreintegrationParams(gravity_m_s2)
        if densities is not None:
            settings.setGyroscopeCovariance(densities[0] ** 2 * np.eye(3))
            settings.setAccelerometerCovariance(densities[1] ** 2 * np.eye(3))
            settings.setIntegrationCovariance(1e-8 * np.eye(3))
        measurement = gtsam.PreintegratedImuMeasurements(settings, as_bias(bias))
        for reading, step_s in zip(self.at(times_s[:-1] + steps_s / 2), steps_s.tolist(), strict=True):
            if step_s > 0:
                measurement.integrateMeasurement(reading[3:], reading[:3], step_s)
        return measurement

    def noise_densities(self) -> Array:
        """Of the gyroscope and the accelerometer, from how much successive readings differ. Vibration counts too."""
        recent = self.samples[-1000:]
        sigmas = np.median(np.abs(np.diff(recent[:, 1:], 2, axis=0)), axis=0) / (0.6745 * np.sqrt(6))
        densities = sigmas.reshape(2, 3).mean(1) * np.sqrt(np.median(np.diff(recent[:, 0])))
        return _UNMODELLED * np.maximum(densities, _LEAST_DENSITIES)

    def summary(self, start_s: float, end_s: float, bias: Array, lead_s: float, densities: Array) -> Array | None:
        """A PREINTEGRATED, between two of the camera's instants."""
        ends_s = np.array([start_s, end_s]) + lead_s
        if (measurement := self.preintegrated(ends_s[0], ends_s[1], bias, np.zeros(3), densities)) is None:
            return None
        found, step = np.zeros((), PREINTEGRATED), 1e-4
        poses, velocities = map(
            np.array,
            zip(
                *(predicted(measurement, np.eye(4), np.zeros(3), bias + each) for each in step * np.eye(7, 6)),
                strict=True,
            ),
        )
        deltas = np.hstack([rotation_vectors(poses[:, :3, :3]), poses[:, :3, 3], velocities])
        turn, shift_m, gained_m_s = poses[6, :3, :3], poses[6, :3, 3], velocities[6]
        # A later clock takes the readings at the start out, and adds those after the end.
        readings = self.at((ends_s[:, None] + np.linspace(-0.01, 0.01, 5)).ravel()).reshape(2, 5, 6).mean(1)
        rates, forces = readings[:, :3] - bias[3:], readings[:, 3:] - bias[:3]
        by_clock = (
            (rotation_vectors(rotations(-step * rates[0]) @ turn @ rotations(step * rates[1])) - deltas[6, :3]) / step,
            gained_m_s - forces[0] * (end_s - start_s) - np.cross(rates[0], shift_m),
            turn @ forces[1] - forces[0] - np.cross(rates[0], gained_m_s),
        )
        found["jacobian"] = np.column_stack([(deltas[:6] - deltas[6]).T / step, np.concatenate(by_clock)])
        found["duration_s"], found["delta"], found["covariance"] = (
            end_s - start_s,
            deltas[6],
            measurement.preintMeasCov(),
        )
        found["bias"], found["lead_s"] = bias, lead_s
        return found


def as_bias(bias: Array) -> Any:
    import gtsam

    return gtsam.imuBias.ConstantBias(bias[:3], bias[3:])


def predicted(measurement: Any, T_world_imu: Array, velocity_m_s: Array, bias: Array) -> tuple[Array, Array]:
    """The pose and velocity at the measurement's end."""
    import gtsam

    state = measurement.predict(gtsam.NavState(gtsam.Pose3(T_world_imu), velocity_m_s), as_bias(bias))
    return state.pose().matrix(), state.velocity()
