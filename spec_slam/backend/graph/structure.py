"""A set of landmarks with all their observations: residuals, and the best positions for fixed poses."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel
from spec_slam.solvers.residuals import linearise, robust_weights, squared_lengths
from spec_slam.solvers.schur import Linearisation, PointSteps, solve_points
from spec_slam.uncertainty.trust import sensor_depth_applies, weighted

_STEP_SIGMA = 0.5  # damping, as a share of the range; it bounds a landmark with one view and no depth
_MOST_CHI2, _PRIOR_FREEDOM = 30.0, 2
_FARTHEST_M = 200.0


class Structure:
    def __init__(self, world: Map, landmarks: Array, reweights: bool) -> None:
        """`landmarks` are sorted rows. Those seen only once are left out: they just follow their keyframes."""
        rows = world.observations_of(landmarks)
        places = np.searchsorted(landmarks, world.observations["landmark"][rows])
        shared = np.bincount(places, minlength=len(landmarks)) > 1
        self._map, self.landmarks, self._reweights = world, landmarks[shared], reweights
        rows, self.landmark = rows[shared[places]], (shared.cumsum() - 1)[places[shared[places]]]
        self.keyframe, landmark_rows = world.observations["keyframe"][rows], self.landmarks[self.landmark]
        evidence = world.landmarks["evidence"].take(landmark_rows)
        self.observations = weighted(world.observations["measured"].take(rows), evidence, world.focal_px)
        self.observations["inverse_depth_weight_m"] *= sensor_depth_applies(evidence)
        self._is_free = ~world.is_frozen(self.landmarks)
        self.linearise()

    def linearise(self, widening: float = 1.0) -> None:
        self.positions_m = self._map.landmarks["position_m"][self.landmarks]
        hosts_m = self._map.keyframes["T_map_camera"][self._map.landmarks["host"][self.landmarks], :3, 3]
        self.range_m = np.linalg.norm(self.positions_m - hosts_m, axis=1)
        self._sight = (self.positions_m - hosts_m) / self.range_m[:, None]
        poses = self._map.keyframes["T_map_camera"]
        points = _in_cameras(poses, self.keyframe, self.positions_m, self.landmark)
        residuals, jacobians = linearise(points, self.observations)
        weights = robust_weights(residuals, widening)
        self.cost = -float(np.log(weights[:, 2]).sum())  # Cauchy's, of ray and depth together
        if self._reweights:
            weights[:, :2] /= self._reduced_chi2(residuals)[self.landmark, None]
        by_position = _by_position(poses, self.keyframe, jacobians)
        self.system = Linearisation(self.landmark, residuals, weights, jacobians, by_position)

    def _reduced_chi2(self, residuals: Array) -> Array:
        """Each landmark's squared error over all its views, relative to the expected. It reveals slow sliding."""
        count = len(self.landmarks)
        chi2 = np.bincount(self.landmark, np.minimum(squared_lengths(residuals), _MOST_CHI2), count)
        freedom = np.maximum(2 * np.bincount(self.landmark, minlength=count) - 3, 0)
        return np.maximum((chi2 + _PRIOR_FREEDOM) / (freedom + _PRIOR_FREEDOM), 0.5)

    def steps_alone(self, system: Linearisation) -> PointSteps:
        return solve_points(system, np.where(self._is_free, (_STEP_SIGMA * self.range_m) ** -2, np.inf))

    def refine(self) -> None:
        """One Gauss-Newton step on every landmark."""
        covariance, step_m = self.steps_alone(self.system)
        along = np.einsum("ni,ni->n", self._sight, np.einsum("nij,nj->ni", covariance, self._sight))
        self._map.place_landmarks(self.landmarks, spread_m=self._sight * np.sqrt(along)[:, None])
        self.move(step_m)

    def move(self, step_m: Array) -> None:
        """Along the line of sight a step is taken in inverse range, in which projection is nearly linear."""
        outward_m = (step_m * self._sight).sum(1)
        scale_factor = np.minimum(1 / np.clip(1 - outward_m / self.range_m, 0.3, 3), _FARTHEST_M / self.range_m)
        sideways_m = step_m - self._sight * outward_m[:, None]
        shift_m = scale_factor[:, None] * sideways_m + self._sight * ((scale_factor - 1) * self.range_m)[:, None]
        axes_m = self._map.landmarks["axes_m"][self.landmarks] * scale_factor[:, None, None]
        self._map.place_landmarks(self.landmarks, position_m=self.positions_m + shift_m, axes_m=axes_m)


@allocating_kernel
def _in_cameras(poses: Array, keyframe: Array, positions_m: Array, landmark: Array) -> Array:
    points = np.zeros((len(keyframe), 3))
    for i in range(len(keyframe)):
        k, point = keyframe[i], landmark[i]
        for row in range(3):
            for column in range(3):
                points[i, column] += poses[k, row, column] * (positions_m[point, row] - poses[k, row, 3])
    return points


@allocating_kernel
def _by_position(poses: Array, keyframe: Array, jacobians: Array) -> Array:
    """The Jacobians with respect to a landmark's position in the map."""
    turned = np.empty((len(keyframe), 3, 3))
    for i in range(len(keyframe)):
        for row in range(3):
            for axis in range(3):
                turned[i, row, axis] = dot(vector(poses[keyframe[i], axis]), vector(jacobians[i, row, 3:]))
    return turned
