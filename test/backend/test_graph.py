from dataclasses import dataclass, replace

import gtsam
import numpy as np
import pytest

from rover import driven, on_wheels
from scenes import CAMERA, Run, film_of, hall
from spec_slam.backend.graph import factors
from spec_slam.backend.graph.factors import relative_poses
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording
from spec_slam.solvers.factor_graph import STATE_SIZE, FactorGraph, States
from spec_slam.solvers.preintegration import ImuBuffer


@pytest.mark.parametrize("seed", range(3))
def test_a_pose_graph_has_the_optimum_and_the_marginals_that_gtsams_own_factors_give(seed):
    rng, count = np.random.default_rng(seed), 12
    truth = np.array([from_twist(rng.normal(0, 0.5, 6)) for _ in range(count)])
    first, second = np.array([*((at, at + 1) for at in range(count - 1)), (0, 11), (3, 8)]).T
    roots = rng.normal(0, 3e-4, (len(first), 6, 6)) + 2e-3 * np.eye(6)
    measured = np.linalg.inv(truth[first]) @ truth[second] @ [from_twist(root @ rng.normal(size=6)) for root in roots]
    covariances, zeros, is_free = roots @ roots.transpose(0, 2, 1), np.zeros(len(first)), np.zeros((count, 16), bool)
    is_free[1:, :6] = True
    states = States(truth, np.ones(count), np.zeros((count, 3)), np.zeros((count, 6)))
    ours = FactorGraph(
        states,
        is_free,
        [factors.relative_poses(first, second, measured, covariances, zeros, zeros)],
        np.zeros(1),
        np.zeros(1),
    )
    ours.optimise(10)

    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for key, pose in enumerate(truth):
        values.insert(key, gtsam.Pose3(pose))
    graph.add(gtsam.PriorFactorPose3(0, values.atPose3(0), gtsam.noiseModel.Isotropic.Sigma(6, 1e-7)))
    for a, b, pose, covariance in zip(first, second, measured, covariances, strict=True):
        graph.add(gtsam.BetweenFactorPose3(a, b, gtsam.Pose3(pose), gtsam.noiseModel.Gaussian.Covariance(covariance)))
    best = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    assert ours.states.pose == pytest.approx(np.array([best.atPose3(key).matrix() for key in range(count)]), abs=5e-5)
    assert ours.pose_covariance(6) == pytest.approx(gtsam.Marginals(graph, best).marginalCovariance(6), abs=3e-7)


def test_a_preintegrations_jacobian_predicts_another_bias_and_clock():
    buffer, change, densities = ImuBuffer(9), np.array([0.02, -0.01, 0.03, 0.002, 0.003, -0.001, 0.008]), np.ones(2)
    buffer.add(Walk(1).imu(2.0, 2000))
    buffer.samples[:, 1:] = np.apply_along_axis(np.convolve, 0, buffer.samples[:, 1:], np.ones(99) / 99, "same")
    here, there = (
        buffer.summary(0.5, 1.3, np.zeros(6), 0, densities),
        buffer.summary(0.5, 1.3, change[:6], change[6], densities),
    )
    assert here["jacobian"] @ change == pytest.approx(there["delta"] - here["delta"], abs=3e-4)


def test_the_wheels_errors_and_the_mountings_tilt_are_found(tmp_path):
    film, bases, heads = driven(130, has_imu=True)
    tilted = from_twist(np.array([0, 0.02, 0, 0, 0, 0]))
    frames = on_wheels(film, bases, heads, lambda _, step: step * [1, 1, 0.95, 1.05, 1.05, 1])
    run = Run(replace(frame, T_base_camera=tilted @ frame.T_base_camera) for frame in frames)
    assert np.ptp(run.trajectory().poses[:, 2, 3]) < 0.01
    calibration = run.backend.map.keyframes["calibration"][-1]
    assert calibration[factors.WHEEL_SCALE] == pytest.approx(1 / 1.05 - 1, abs=0.01)
    assert np.abs(calibration[factors.MOUNT]).max() == pytest.approx(0.02, abs=0.003)

    MapWriter(tmp_path / "map.db").save(run.backend.map)
    stored = read_map(tmp_path / "map.db").keyframes
    assert (stored["imu"]["duration_s"][1:] > 0).all()
    assert (stored["wheels"]["epoch"] > 0).all()


def test_wheels_give_a_single_camera_its_scale():
    film, bases, heads = driven(90, seed=3)
    run = Run(replace(frame, depth_m=None, imu=None) for frame in on_wheels(film, bases, heads))
    assert run.results[-1].is_metric
    assert run.trajectory().error_m(film.truth) < 0.02


@pytest.mark.parametrize("slope", [0.03, 0.08])
def test_a_ramp_is_not_flattened(slope):
    film = film_of(SimulatedRecording(hall(20.0, period_m=7.3), Ramp(slope), 90, 7.5, CAMERA))
    wheels = [from_twist(np.eye(6)[3] * index / 7.5) @ Ramp.MOUNT for index in range(90)]
    frames = (replace(f, T_base_camera=Ramp.MOUNT, T_wheels_camera=w) for f, w in zip(film.frames, wheels, strict=True))
    assert Run(frames).trajectory().poses[:, 2, 3] == pytest.approx(film.truth.poses[:, 2, 3], abs=0.04)


@dataclass
class Ramp:
    """At 1 m/s: level, up for 5 m, and level again."""

    MOUNT = from_twist(np.array([0, 0.3, 0, 0, 0, 0.8])) @ T_BODY_OPTICAL
    slope: float
    seed: int = 0

    def pose(self, time_s):
        pitch_rad = -self.slope * (np.clip(2 * (time_s - 3), 0, 1) - np.clip(2 * (time_s - 8), 0, 1))
        return (
            from_twist(np.array([0, pitch_rad, 0, time_s - 8, 0, self.slope * np.clip(time_s - 3.25, 0, 5)]))
            @ self.MOUNT
        )


def test_a_graph_that_cholesky_cannot_take_is_still_solved():
    """A rigid pair hangs on a very loose edge."""
    poses, step = np.tile(np.eye(4), (3, 1, 1)), from_twist(np.eye(6)[3])
    covariances = np.array([1e6 * np.eye(6), 1e-12 * np.eye(6)])
    edges = relative_poses(np.arange(2), np.arange(1, 3), np.array([step, step]), covariances, np.zeros(2), np.ones(2))
    is_free = np.outer([False, True, True], np.arange(STATE_SIZE) < 6)
    solver = FactorGraph(
        States(poses, np.ones(3), np.zeros((3, 3)), np.zeros((3, 6))), is_free, [edges], np.zeros(1), np.zeros(1)
    )
    solver.optimise(5)
    assert np.linalg.inv(solver.states.pose[1]) @ solver.states.pose[2] == pytest.approx(step, abs=1e-3)
