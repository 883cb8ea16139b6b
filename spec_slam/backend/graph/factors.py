"""The graph's factors. docs/estimator.md gives their equations."""

import numpy as np

from spec_slam.geometry.poses import Array, inverses, rotation_vectors, rotations
from spec_slam.solvers.factor_graph import BIAS, POSE, SCALE, VELOCITY, Factors, States
from spec_slam.types.imu import GRAVITY_M_S2
from spec_slam.types.table import Table

# The shared vector: the map's tilt against gravity, and then this run's calibration.
TILT, CALIBRATION = slice(0, 2), slice(2, 8)
# A calibration: the mounting's roll and pitch, the lead of the IMU's clock, and the wheels' errors.
MOUNT, LEAD, WHEEL_SCALE, TURN_SCALE, VEER = slice(0, 2), 2, 3, 4, 5

_BIAS_SIGMAS = np.repeat([0.15, 0.1], 3)  # m/s^2 and rad/s, when the IMU is switched on
_BIAS_WALK = np.repeat([5e-4, 3e-5], 3)  # the same, per square root of a second
_WHEEL_SHARE, _WHEEL_LEAST = 0.02, 0.002  # of a step; and in metres or radians
_FLOOR_SIGMAS = np.array([0.005, 0.005, 0.005])  # rad, rad and m: how uneven a floor is


def whitening(covariances: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(covariances.astype(float)))


def relative_poses(
    first: Array,
    second: Array,
    measured: Array,
    covariances: Array,
    log_scales: Array,
    scale_weights: Array,
    outlier_chi2: float = np.inf,
) -> Factors:
    """Lengths are in the first state's unit, and the covariance is of a twist in the second's frame."""
    T_second_first, whiten = inverses(measured), whitening(covariances)

    def residuals(a: States, b: States, _: Array) -> Array:
        step = inverses(a.pose) @ b.pose
        step[..., :3, 3] /= a.scale[..., None]
        error = T_second_first @ step
        twist = np.concatenate([rotation_vectors(error[..., :3, :3]), error[..., :3, 3]], -1)
        return _joined(_times(whiten, twist), ((np.log(b.scale / a.scale) - log_scales) * scale_weights)[..., None])

    return Factors(first, second, residuals, np.append(POSE, SCALE), outlier_chi2=outlier_chi2)


def imu(first: Array, second: Array, measured: Array, calibration: Array, is_current: Array) -> Factors:
    """`measured` has rows of PREINTEGRATED. The change in its bias and clock is applied to first order."""
    time_s, lever_m, whiten = measured["duration_s"][:, None], measured["lever_m"], whitening(measured["covariance"])
    deltas, jacobians = measured["delta"], measured["jacobian"].astype(float)

    def residuals(a: States, b: States, shared: Array) -> Array:
        lead_s = _calibrated(calibration, is_current, shared)[..., LEAD] - measured["lead_s"]
        delta = deltas + _times(jacobians, _joined(a.bias - measured["bias"], lead_s[..., None]))
        R_a_map, gravity = a.pose[..., :3, :3].swapaxes(-1, -2), -GRAVITY_M_S2 * up_of(shared)
        turn = R_a_map @ b.pose[..., :3, :3]
        shift_m = (
            _times(R_a_map, (b.pose - a.pose)[..., :3, 3] - gravity * time_s**2 / 2) + _times(turn, lever_m) - lever_m
        )
        gained_m_s = _times(turn, b.velocity_m_s) - a.velocity_m_s - _times(R_a_map, gravity * time_s)
        return _times(whiten, _joined(rotation_vectors(turn), shift_m - a.velocity_m_s * time_s, gained_m_s) - delta)

    return Factors(first, second, residuals, np.concatenate([POSE, VELOCITY, BIAS]), True, outlier_chi2=50)


def bias_walk(first: Array, second: Array, time_s: Array, is_start: Array) -> Factors:
    weights = 1 / (_BIAS_WALK * np.sqrt(time_s)[:, None])

    def residuals(a: States, b: States, _: Array) -> Array:
        return _joined((b.bias - a.bias) * weights, a.bias * is_start[:, None] / _BIAS_SIGMAS)

    return Factors(first, second, residuals, BIAS)


def wheels(first: Array, second: Array, keyframes: Table, rows: Array, is_current: Array) -> Factors:
    """The base's step in its own plane. `rows` has the pair of keyframes for each."""
    readings, calibration = keyframes["wheels"][rows], keyframes["calibration"][rows[:, 1]]
    step = inverses(readings["T_wheels_base"][:, 0]) @ readings["T_wheels_base"][:, 1]
    turn_rad, (travelled_m, turned_rad) = _heading(step), np.diff(readings["odometer"], axis=1)[:, 0].T
    sigmas = _WHEEL_LEAST + _WHEEL_SHARE * np.column_stack([travelled_m, travelled_m, turned_rad + travelled_m / 2])
    bases = inverses(keyframes["T_base_camera"][rows])

    def residuals(a: States, b: States, shared: Array) -> Array:
        errors, seen = (
            _calibrated(calibration, is_current, shared),
            inverses(a.pose @ bases[:, 0]) @ b.pose @ bases[:, 1],
        )
        shift_m = seen[..., :2, 3] - step[:, :2, 3] * (1 + errors[..., WHEEL_SCALE, None])
        turn = _heading(seen) - turn_rad * (1 + errors[..., TURN_SCALE]) - errors[..., VEER] * step[:, 0, 3]
        return _joined(shift_m, np.arctan2(np.sin(turn), np.cos(turn))[..., None]) / sigmas

    return Factors(first, second, residuals, POSE, True, outlier_chi2=8)


def floor(first: Array, second: Array, keyframes: Table, rows: Array, is_current: Array) -> Factors:
    """The base stands upright, as high as at the first keyframe on this floor. A ramp is an outlier."""
    bases, calibration = inverses(keyframes["T_base_camera"][rows]), keyframes["calibration"][rows[:, 1]]

    def residuals(a: States, b: States, shared: Array) -> Array:
        T_map_start, T_map_base, up = a.pose @ bases[:, 0], b.pose @ bases[:, 1], up_of(shared)
        lean = (
            _times(T_map_base[..., :3, :2].swapaxes(-1, -2), up)
            - _calibrated(calibration, is_current, shared)[..., MOUNT]
        )
        return _joined(lean, ((T_map_base - T_map_start)[..., :3, 3] * up).sum(-1, keepdims=True)) / _FLOOR_SIGMAS

    return Factors(first, second, residuals, POSE, True, outlier_chi2=8)


def up_of(shared: Array) -> Array:
    return rotations(_joined(shared[..., TILT], np.zeros(1)))[..., 2]


def _calibrated(calibration: Array, is_current: Array, shared: Array) -> Array:
    """An earlier run's calibration stays as it was stored."""
    return np.where(is_current[:, None], shared[..., CALIBRATION], calibration)


def _heading(poses: Array) -> Array:
    return np.arctan2(poses[..., 1, 0], poses[..., 0, 0])


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _joined(*parts: Array) -> Array:
    """Along the last axis, with the others broadcast."""
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], -1)
