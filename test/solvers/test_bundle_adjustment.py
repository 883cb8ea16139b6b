"""Our bundle adjustment against GTSAM's, on the same problem."""

import gtsam
import numpy as np
import pytest

from spec_slam.backend.graph.bundle_adjustment import adjust
from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import from_twist, invert, transform
from spec_slam.types.messages import OBSERVATION

FOCAL_PX, SIGMA_PX, VIEWS, POINTS = 500.0, 0.5, 6, 120


def problem(seed):
    """Rays and inverse depths are a rectified stereo pair's measurements, which GTSAM has a factor for."""
    rng, world = np.random.default_rng(seed), Map()
    poses = np.array([from_twist(rng.normal(0, [0.05] * 3 + [0.3] * 3)) for _ in range(VIEWS)])
    points = rng.uniform([-2, -1.5, 3], [2, 1.5, 6], (POINTS, 3))
    guesses = poses @ [from_twist(rng.normal(0, 0.003, 6) * (view > 0)) for view in range(VIEWS)]
    world.keyframes.append(VIEWS, id=np.arange(VIEWS), T_map_camera=guesses, scale=1, focal_px=FOCAL_PX)
    world.landmarks.append(POINTS, position_m=points + rng.normal(0, 0.01, points.shape), alive=True)
    for view, pose in enumerate(poses):
        local, seen = transform(invert(pose), points), np.zeros(POINTS, OBSERVATION)
        noisy = np.column_stack([local[:, :2], np.ones(POINTS)]) / local[:, 2:] + rng.normal(0, 1e-3, (POINTS, 3))
        seen["ray"], seen["ray_covariance"] = noisy[:, :2], np.array([1, 0, 1]) * (SIGMA_PX / FOCAL_PX) ** 2
        seen["inverse_depth_per_m"], seen["inverse_depth_weight_m"] = noisy[:, 2], FOCAL_PX / SIGMA_PX
        world.observe(view, np.arange(POINTS), seen)
    return world


def by_gtsam(world, observations):
    graph, values, lens = gtsam.NonlinearFactorGraph(), gtsam.Values(), gtsam.Cal3_S2Stereo(1, 1, 0, 0, 0, 1)
    for view, pose in enumerate(world.keyframes["T_map_camera"]):
        values.insert(view, gtsam.Pose3(pose))
    for row, position_m in enumerate(world.landmarks["position_m"]):
        values.insert(VIEWS + row, position_m)
    graph.add(gtsam.PriorFactorPose3(0, values.atPose3(0), gtsam.noiseModel.Isotropic.Sigma(6, 1e-9)))
    to_stereo = np.array([[1, 0, 0], [1, 0, -1], [0, 1, 0]])
    for view, row, seen in zip(
        world.observations["keyframe"], world.observations["landmark"], observations, strict=True
    ):
        variances = [*seen["ray_covariance"][::2], seen["inverse_depth_weight_m"] ** -2.0]
        noise = gtsam.noiseModel.Gaussian.Covariance(to_stereo @ np.diag(variances) @ to_stereo.T)
        measured = gtsam.StereoPoint2(*(to_stereo @ [*seen["ray"], seen["inverse_depth_per_m"]]))
        graph.add(gtsam.GenericStereoFactor3D(measured, noise, int(view), VIEWS + int(row), lens))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setRelativeErrorTol(1e-12)
    best = gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()
    poses = [best.atPose3(view).matrix() for view in range(VIEWS)]
    return np.array(poses), np.array([best.atPoint3(VIEWS + row) for row in range(POINTS)])


@pytest.mark.parametrize("seed", range(4))
def test_both_find_the_same_optimum(seed):
    world = problem(seed)
    poses, points = by_gtsam(world, Structure(world, np.arange(POINTS), False).observations)
    assert np.abs(world.keyframes["T_map_camera"] - poses).max() > 3e-3
    adjust(world, np.arange(VIEWS), reweights=False, kernels=(1e9,) * 8)  # so wide that it is least squares
    assert world.keyframes["T_map_camera"] == pytest.approx(poses, abs=1e-6)
    assert world.landmarks["position_m"] == pytest.approx(points, abs=1e-5)
