"""Bundle adjustment with GTSAM, over any set of keyframes, at a bounded cost.

Observations from keyframes outside the set enter as one prior on each landmark. A sub-map's first keyframe
is always outside, so those priors also fix the gauge.
"""

import gtsam
import numpy as np

from spec_slam.backend.map import Map
from spec_slam.backend.structure import Structure
from spec_slam.core.geometry import Array
from spec_slam.core.jit import allocating_kernel
from spec_slam.core.residuals import whitening

# With unit focal length and baseline, a stereo factor measures a ray, and its disparity is inverse depth.
_UNIT_RIG = gtsam.Cal3_S2Stereo(1, 1, 0, 0, 0, 1)
# Holds a keyframe that has lost nearly all its landmarks where odometry put it: 0.03 rad and 0.1 m.
_POSE_DAMPING = gtsam.noiseModel.Diagonal.Sigmas(np.array([0.03] * 3 + [0.1] * 3))
_FACTORS_PER_KEYFRAME = 120


def adjust(world: Map, keyframes: Array, keeps_record: bool, kernels: tuple[float, ...] = (1.0,)) -> None:
    """One Gauss-Newton step for each of `kernels`, which widens the robust kernel's variance by that factor."""
    structure = Structure(world, world.landmarks_seen_by(keyframes), keeps_record)
    keyframes = keyframes[~world.is_held(keyframes)]
    structure.refine()
    for widening in kernels if len(keyframes) else ():
        structure.linearise(widening)
        _step(world, structure, keyframes)
        structure.linearise(widening)
        structure.refine()


def _step(world: Map, structure: Structure, keyframes: Array) -> None:
    inside = np.isin(structure.keyframe, keyframes)
    chosen = _most_telling(structure, inside)
    rows, points = np.flatnonzero(inside & chosen[structure.landmark]), np.flatnonzero(chosen)
    first_point_key = len(world.keyframes)
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()

    information, _, step_m = structure.normal_equations(~inside)
    roots = np.linalg.cholesky(information[points]).transpose(0, 2, 1)
    positions_m = structure.positions_m[points]
    keys = (first_point_key + points).tolist()
    for key, position_m, mean_m, root in zip(keys, positions_m, positions_m + step_m[points], roots, strict=True):
        values.insertPoint3(key, position_m)
        graph.add(gtsam.PriorFactorPoint3(key, mean_m, gtsam.noiseModel.Gaussian.SqrtInformation(root, False)))
    for key in keyframes.tolist():
        pose = gtsam.Pose3(world.keyframes["T_map_camera"][key])
        values.insert(key, pose)
        graph.add(gtsam.PriorFactorPose3(key, pose, _POSE_DAMPING))

    observations = structure.observations[rows]
    (u, v), disparity = observations["ray"].T.astype(float), observations["inverse_depth_per_m"]
    for measured, root, pose_key, point_key in zip(
        np.column_stack([u, u - disparity, v]).tolist(),
        _stereo_whitening(observations, structure.weights[rows]),
        structure.keyframe[rows].tolist(),
        (first_point_key + structure.landmark[rows]).tolist(),
        strict=True,
    ):
        noise = gtsam.noiseModel.Gaussian.SqrtInformation(root, False)
        graph.add(gtsam.GenericStereoFactor3D(gtsam.StereoPoint2(*measured), noise, pose_key, point_key, _UNIT_RIG))

    values = values.retract(graph.linearize(values).optimize())
    world.move_keyframes(keyframes, np.array([values.atPose3(key).matrix() for key in keyframes.tolist()]))
    world.landmarks["position_m"][structure.landmarks[points]] = gtsam.utilities.extractPoint3(values)


def _most_telling(structure: Structure, inside: Array) -> Array:
    """Which landmarks enter the graph. The rest follow the poses afterwards, which costs far less."""
    covariance = structure.observations["ray_covariance"]
    precision = structure.weights[:, 0] ** 2 / (covariance[:, 0] + covariance[:, 2])
    count = len(structure.landmarks)
    total, best = np.bincount(structure.landmark, precision, count), np.zeros(count)
    np.maximum.at(best, structure.landmark, precision)
    # A landmark's best observation only places it; the others constrain poses. Near ones fix translation.
    merit = (total - best) / structure.range_m
    rows = np.flatnonzero(inside & (merit[structure.landmark] > 0) & (structure.weights[:, 0] > 0.05))
    rows = rows[np.lexsort((-merit[structure.landmark[rows]], structure.keyframe[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(structure.keyframe[rows], structure.keyframe[rows])
    chosen = np.zeros(count, bool)
    chosen[structure.landmark[rows[rank < _FACTORS_PER_KEYFRAME]]] = True
    return chosen


@allocating_kernel
def _stereo_whitening(observations: Array, weights: Array) -> Array:
    """Takes a stereo factor's error (left u, right u, v) to the whitened, robustly weighted ray and inverse depth."""
    roots = np.zeros((len(observations), 3, 3))
    for i in range(len(observations)):
        a, b, c = whitening(observations[i].ray_covariance)
        ray, depth = np.sqrt(weights[i, 0]), np.sqrt(weights[i, 2]) * observations[i].inverse_depth_weight_m
        roots[i, 0, 0], roots[i, 0, 2], roots[i, 2, 2] = ray * a, ray * b, ray * c
        roots[i, 1, 0], roots[i, 1, 1] = depth, -depth
    return roots
