"""Carries a single camera's pose and scale across a short break, by matching each view's corners with the last's."""

import numpy as np

from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.new_landmarks import surface_at
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.solvers.matching import locate

_GUESSED_DEPTH_PX, _LEAST_MATCHES, _MOST_FRAMES = 2.5, 30, 12
_SIGMAS = np.repeat([0.02, 0.05], 3)  # of each step: radians, and a share of the depth


class Bridge:
    def __init__(self, prepared: PreparedFrame, T_odom_camera: Array, points: Array) -> None:
        """From the last view that was tracked, and its landmarks in the camera frame."""
        self._last, self._points = prepared, points
        self.path = [(prepared.frame.stamp_ns, T_odom_camera)]
        self._surfaces = [points]

    def advance(self, prepared: PreparedFrame) -> None:
        """A view that cannot be matched is passed over."""
        if len(self.path) > _MOST_FRAMES or len(self._points) < 3:
            return
        camera, corners, features = prepared.camera, self._last.corners, prepared.features()
        if not len(corners):
            return
        rays = camera.rays(corners["pixel"])
        points = points_at(rays, 1 / surface_at(rays, self._points, camera.focal_px)[0])
        features["observation"]["ray_covariance"][:, ::2] += (_GUESSED_DEPTH_PX / camera.focal_px) ** 2
        if (found := locate(features, corners["descriptor"], points)) and len(found.features) >= _LEAST_MATCHES:
            self._last, self._points = prepared, transform(invert(found.T_world_camera), points[found.landmarks])
            self.path.append((prepared.frame.stamp_ns, self.path[-1][1] @ found.T_world_camera))
            self._surfaces.append(self._points)

    def reach(self, stamp_ns: int, points: Array, focal_px: float) -> tuple[int, float, Array] | None:
        """For a new start at that view: its place in the path, the old unit per new one, and its covariance."""
        stamps_ns = [each for each, _ in self.path]
        if stamp_ns not in stamps_ns:
            return None
        old = self._surfaces[at := stamps_ns.index(stamp_ns)]
        scale_factor = np.median(old[:, 2] * surface_at(old[:, :2] / old[:, 2:], points, focal_px)[0])
        sigmas = at * _SIGMAS * np.repeat([1, np.median(old[:, 2])], 3)
        return at, float(scale_factor), np.diag(sigmas**2)
