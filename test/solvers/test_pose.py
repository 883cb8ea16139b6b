import numpy as np
import pytest

from spec_slam.geometry.poses import from_twist, invert, to_twist, transform
from spec_slam.solvers.pose import solve_pose
from spec_slam.solvers.residuals import linearise
from spec_slam.types.messages import OBSERVATION

SIGMA = 1e-3


def observed(rng, count=200):
    points = rng.uniform([-2, -1.5, 2], [2, 1.5, 5], (count, 3))
    observations = np.zeros(count, OBSERVATION)
    observations["ray"] = points[:, :2] / points[:, 2:] + rng.normal(0, SIGMA, (count, 2))
    observations["ray_covariance"] = [SIGMA**2, 0, SIGMA**2]
    observations["inverse_depth_per_m"] = 1 / points[:, 2] + rng.normal(0, 0.005, count)
    observations["inverse_depth_weight_m"] = 200
    return points, observations


def test_jacobians_match_numerical_ones():
    points, observations = observed(np.random.default_rng(0), 5)
    observations["ray_covariance"][:, 1] = 0.4 * SIGMA**2
    jacobians = linearise(points, observations)[1]
    for axis, step in enumerate(1e-4 * np.eye(6)):
        ahead, behind = (linearise(transform(from_twist(sign * step), points), observations)[0] for sign in (1, -1))
        assert jacobians[..., axis] == pytest.approx((ahead - behind) / 2e-4, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("seed", range(5))
def test_a_third_of_outliers_does_not_move_the_pose(seed):
    rng = np.random.default_rng(seed)
    points, observations = observed(rng)
    observations["ray"][::3] += rng.normal(0, 0.05, (67, 2))
    pose = from_twist(rng.normal(0, 0.5, 6))
    solution = solve_pose(transform(pose, points), observations, pose @ from_twist(rng.normal(0, 0.02, 6)))
    assert np.abs(to_twist(invert(pose) @ solution.T_world_camera)).max() < 3e-3


def test_the_covariance_matches_the_scatter():
    rng, chi2 = np.random.default_rng(0), []
    for _ in range(100):
        solution = solve_pose(*observed(rng), np.eye(4))
        error = to_twist(solution.T_world_camera)
        chi2.append(error @ np.linalg.solve(solution.covariance, error))
    assert 3 < np.mean(chi2) < 9
