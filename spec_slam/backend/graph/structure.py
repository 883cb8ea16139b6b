"""A set of landmarks with all their observations: residuals, and the best positions for fixed poses."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel
from spec_slam.solvers.residuals import linearise, ray_chi2, robust_weights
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
        self.linearise()

    def linearise(self, widening: float = 1.0) -> None:
        self.positions_m = self._map.landmarks["position_m"][self.landmarks]
        hosts_m = self._map.keyframes["T_map_camera"][self._map.landmarks["host"][self.landmarks], :3, 3]
        self.range_m = np.linalg.norm(self.positions_m - hosts_m, axis=1)
        self._sight = (self.positions_m - hosts_m) / self.range_m[:, None]
        points = _in_cameras(self._map.keyframes["T_map_camera"], self.keyframe, self.positions_m, self.landmark)
        self.residuals, self.jacobians = linearise(points, self.observations)
        self.weights = robust_weights(self.residuals, widening)
        if self._reweights:
            self.weights[:, :2] /= self._reduced_chi2()[self.landmark, None]

    def _reduced_chi2(self) -> Array:
        """Each landmark's squared error over all its views, relative to the expected. It reveals slow sliding."""
        count = len(self.landmarks)
        chi2 = np.bincount(self.landmark, np.minimum(ray_chi2(self.residuals), _MOST_CHI2), count)
        freedom = np.maximum(2 * np.bincount(self.landmark, minlength=count) - 3, 0)
        return np.maximum((chi2 + _PRIOR_FREEDOM) / (freedom + _PRIOR_FREEDOM), 0.5)

    def steps_alone(self) -> tuple[Array, Array]:
        """Each landmark's damped covariance and its step, if the poses stay."""
        linearised, damping = (self.residuals, self.jacobians, self.weights), (_STEP_SIGMA * self.range_m) ** -2
        return _steps(self._map.keyframes["T_map_camera"], self.keyframe, self.landmark, *linearised, damping)

    def refine(self) -> None:
        """One Gauss-Newton step on every landmark."""
        covariance, step_m = self.steps_alone()
        along = np.einsum("ni,ni->n", self._sight, np.einsum("nij,nj->ni", covariance, self._sight))
        self._map.landmarks["spread_m"][self.landmarks] = self._sight * np.sqrt(along)[:, None]
        self.move(step_m)

    def move(self, step_m: Array) -> None:
        """Along the line of sight a step is taken in inverse range, in which projection is nearly linear."""
        outward_m = (step_m * self._sight).sum(1)
        scale_factor = np.minimum(1 / np.clip(1 - outward_m / self.range_m, 0.3, 3), _FARTHEST_M / self.range_m)
        sideways_m = step_m - self._sight * outward_m[:, None]
        shift_m = scale_factor[:, None] * sideways_m + self._sight * ((scale_factor - 1) * self.range_m)[:, None]
        self._map.landmarks["position_m"][self.landmarks] = self.positions_m + shift_m
        self._map.landmarks["axes_m"][self.landmarks] *= scale_factor[:, None, None]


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
def _steps(
    poses: Array, keyframe: Array, landmark: Array, residuals: Array, jacobians: Array, weights: Array, damping: Array
) -> tuple[Array, Array]:
    count = len(damping)
    information, gradient, in_map = np.zeros((count, 3, 3)), np.zeros((count, 3)), np.empty(3)
    for i in range(len(keyframe)):
        k, point = keyframe[i], landmark[i]
        for row in range(3):
            x, y, z = jacobians[i, row, 3], jacobians[i, row, 4], jacobians[i, row, 5]
            for a in range(3):
                in_map[a] = poses[k, a, 0] * x + poses[k, a, 1] * y + poses[k, a, 2] * z
            for a in range(3):
                gradient[point, a] += weights[i, row] * in_map[a] * residuals[i, row]
                for b in range(3):
                    information[point, a, b] += weights[i, row] * in_map[a] * in_map[b]
    covariance, steps_m = np.empty((count, 3, 3)), np.empty((count, 3))
    for point in range(count):
        matrix = information[point]
        for a in range(3):
            matrix[a, a] += damping[point]
        for a in range(3):
            for b in range(3):
                c, d, e, f = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
                covariance[point, a, b] = matrix[c, e] * matrix[d, f] - matrix[c, f] * matrix[d, e]
        determinant = dot(vector(matrix[0]), vector(covariance[point, 0]))
        for a in range(3):
            for b in range(3):
                covariance[point, a, b] /= determinant
            steps_m[point, a] = -dot(vector(covariance[point, a]), vector(gradient[point]))
    return covariance, steps_m
