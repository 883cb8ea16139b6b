"""First values for the graph: the IMU's biases and clock, gravity, and a single camera's scale.

The keyframes' poses are taken as given, which makes everything linear. That also shows whether the IMU fits them.
"""

import logging
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.geometry.poses import Array
from spec_slam.solvers.preintegration import ImuBuffer, predicted
from spec_slam.types.imu import GRAVITY_M_S2, with_force_sign

_log = logging.getLogger(__name__)

WINDOW_S = 20.0
_NODE_GAP_S, _MIN_INTERVALS = 0.3, 4
_TURN_SIGMA_RAD, _MOST_TURN_ERROR_RAD = 0.001, 0.015
_GYRO_BIAS_RAD_S, _LEAD_S, _MOST_LEAD_S = 0.1, 0.03, 0.3
_POSITION_SIGMA_M, _VELOCITY_SIGMA_M_S, _ACCELEROMETER_BIAS_M_S2 = 0.002, 0.005, 0.1


@dataclass(frozen=True)
class InertialFit:
    down: Array
    """A unit vector in the map frame."""
    scale_factor: float
    """Metres per unit of the map."""
    scale_sigma: float
    """One deviation, as a share of it."""


class ImuInitialiser:
    def __init__(self) -> None:
        self.buffer, self.lever_m = ImuBuffer(WINDOW_S + 2), np.zeros(3)
        self.bias, self.clock_lead_s = np.zeros(6), 0.0
        self.force_sign, self._complained = 1.0, False

    def add(self, samples: Array, lever_m: Array) -> None:
        self.buffer.add(with_force_sign(samples, self.force_sign))
        self.lever_m = lever_m

    def flip_forces(self) -> None:
        _log.warning("the accelerometer has the opposite sign to REP 145's; using it negated")
        self.buffer, samples = ImuBuffer(WINDOW_S + 2), self.buffer.samples
        self.buffer.add(with_force_sign(samples, -1))
        self.force_sign, self.bias[:3] = -self.force_sign, 0

    def fit(self, times_s: Array, poses: Array, is_metric: bool) -> InertialFit | None:
        nodes = [len(times_s) - 1]
        for at in range(len(times_s) - 2, -1, -1):
            if times_s[nodes[0]] - times_s[at] >= _NODE_GAP_S:
                nodes.insert(0, at)
        times_s, poses, before = times_s[nodes], poses[nodes], (self.bias.copy(), self.clock_lead_s)
        for _ in range(6):
            starts, measurements = self._preintegrate(times_s)
            if len(starts) < _MIN_INTERVALS:
                return None
            error_rad, settled = self._fit_turns(times_s, poses, starts, measurements)
            if settled:
                break
        if error_rad < _MOST_TURN_ERROR_RAD and self._is_negated(poses, starts, measurements):
            self.flip_forces()
            starts, measurements = self._preintegrate(times_s)
        fit = self._fit_travel(poses, starts, measurements, is_metric) if error_rad < _MOST_TURN_ERROR_RAD else None
        if fit is None:
            self.bias, self.clock_lead_s = before
            if not self._complained:
                _log.warning(
                    "the IMU does not match the camera's motion; check its axes, units and clock. Using vision alone"
                )
            self._complained = True
        return fit

    def _preintegrate(self, times_s: Array) -> tuple[Array, list[Any]]:
        times_s = times_s + self.clock_lead_s
        spans = (self.buffer.preintegrated(*span, self.bias, np.zeros(3)) for span in pairwise(times_s))
        whole = {start: measurement for start, measurement in enumerate(spans) if measurement is not None}
        return np.array(list(whole), int), list(whole.values())

    def _fit_turns(self, times_s: Array, poses: Array, starts: Array, measurements: list[Any]) -> tuple[float, bool]:
        """One step on the gyroscope's bias and the clock. Gives the error left, and whether the step was small."""
        measured = Rotation.from_matrix([each.deltaRij().matrix() for each in measurements])
        seen = Rotation.from_matrix(poses[starts, :3, :3].transpose(0, 2, 1) @ poses[starts + 1, :3, :3])
        errors, rates = (
            (measured.inv() * seen).as_rotvec(),
            self.buffer.at(times_s + self.clock_lead_s)[:, :3] - self.bias[3:],
        )
        halfway = Rotation.from_rotvec(-measured.as_rotvec() / 2).as_matrix()
        by_clock = rates[starts + 1] - measured.apply(rates[starts], inverse=True)
        jacobian = np.concatenate([-halfway * np.diff(times_s)[starts, None, None], by_clock[..., None]], 2).reshape(
            -1, 4
        )
        prior = np.diag(_TURN_SIGMA_RAD / np.array([_GYRO_BIAS_RAD_S] * 3 + [_LEAD_S]))
        targets = np.append(errors, -prior @ np.append(self.bias[3:], self.clock_lead_s))
        step = np.linalg.lstsq(np.vstack([jacobian, prior]), targets, rcond=None)[0]
        self.bias[3:] += step[:3]
        self.clock_lead_s = float(np.clip(self.clock_lead_s + step[3], -_MOST_LEAD_S, _MOST_LEAD_S))
        remaining = np.linalg.norm(errors - (jacobian @ step).reshape(-1, 3), axis=1)
        return float(np.median(remaining)), bool(np.abs(step).max() < 1e-3)

    def _is_negated(self, poses: Array, starts: Array, measurements: list[Any]) -> bool:
        """Such readings fit best with a metre of negative length."""
        design, targets, information = self._travel_equations(poses, starts, measurements)
        covariance = np.linalg.inv(information)
        solution = covariance @ design.T @ targets
        misfit = max(np.mean((design @ solution - targets) ** 2) * 2, 0.1)
        return bool(solution[-1] < -5 * np.sqrt(misfit * covariance[-1, -1]))

    def _travel_equations(self, poses: Array, starts: Array, measurements: list[Any]) -> tuple[Array, Array, Array]:
        """Unknowns are velocities, gravity, the accelerometer's bias and the metre, all in map units.

        Scaling the IMU's side keeps the map's noise out of the coefficients, where it would bias the scale.
        """
        count, eye = 3 * len(poses), np.eye(3)
        gravity, bias, metre = slice(count, count + 3), slice(count + 3, count + 6), count + 6
        design, targets = np.zeros((len(starts), 2, 3, count + 7)), np.zeros((len(starts), 2, 3))
        for (position, velocity), target, at, measurement in zip(design, targets, starts, measurements, strict=True):
            time_s, rotation, here = measurement.deltaTij(), poses[at, :3, :3], slice(3 * at, 3 * at + 3)
            trials = (
                predicted(measurement, np.eye(4), np.zeros(3), np.append(each, self.bias[3:])) for each in np.eye(4, 3)
            )
            deltas = np.array([(pose[:3, 3], speed) for pose, speed in trials]) @ rotation.T
            position[:, here], position[:, gravity] = eye * time_s, eye * time_s**2 / 2
            velocity[:, here], velocity[:, 3 * at + 3 : 3 * at + 6], velocity[:, gravity] = eye, -eye, eye * time_s
            position[:, bias], velocity[:, bias] = (deltas[:3] - deltas[3]).transpose(1, 2, 0)
            position[:, metre], velocity[:, metre] = deltas[3]
            position[:, metre] -= (poses[at + 1, :3, :3] - rotation) @ self.lever_m
            target[0] = (poses[at + 1] - poses[at])[:3, 3]
        weights = 1 / np.array([_POSITION_SIGMA_M, _VELOCITY_SIGMA_M_S])[:, None]
        design, targets = (design * weights[..., None]).reshape(-1, count + 7), (targets * weights).ravel()
        information = design.T @ design + 1e-6 * np.eye(count + 7)
        information[bias, bias] += eye / _ACCELEROMETER_BIAS_M_S2**2
        return design, targets, information

    def _fit_travel(self, poses: Array, starts: Array, measurements: list[Any], is_metric: bool) -> InertialFit | None:
        design, targets, information = self._travel_equations(poses, starts, measurements)
        gravity, bias, metre, gradient = slice(-7, -4), slice(-4, -1), -1, design.T @ targets
        information[metre, metre] += 1e10 * is_metric
        gradient[metre] += 1e10 * is_metric
        forces = sum(poses[at, :3, :3] @ each.deltaVij() for at, each in zip(starts, measurements, strict=True))
        if not 0.7 < np.linalg.norm(forces) / sum(each.deltaTij() for each in measurements) / GRAVITY_M_S2 < 1.3:
            return None
        down, strength = -forces / np.linalg.norm(forces), np.zeros(len(gradient))
        for _ in range(2):
            strength[gravity], strength[metre] = 1e3 * down, -1e3 * GRAVITY_M_S2
            covariance = np.linalg.inv(information + np.outer(strength, strength))
            solution = covariance @ gradient
            misfit = max(np.mean((design @ solution - targets) ** 2) * 2, 0.1)
            sigma = np.sqrt(misfit * covariance[metre, metre]) / max(solution[metre], 1e-9)
            if sigma > 0.2:
                return InertialFit(down, 1.0, np.inf)
            down = solution[gravity] / np.linalg.norm(solution[gravity])
        self.bias[:3] = solution[bias] / solution[metre]
        return InertialFit(down, 1 / solution[metre], sigma)
