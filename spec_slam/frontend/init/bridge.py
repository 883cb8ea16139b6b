"""Carries a single camera's pose and scale across a short break, by matching each view's corners with the last's."""

import numpy as np

from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.init.monocular import Start
from spec_slam.frontend.landmarks.new_landmarks import surface_at
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array, invert, make_pose, transform
from spec_slam.solvers.matching import locate
from spec_slam.solvers.pose import solve_pose

_GUESSED_DEPTH_PX, _LEAST_MATCHES, _MOST_FRAMES = 2.5, 30, 12
_SPEED_SHARE = 0.05
_SIGMAS = np.repeat([0.02, 0.05], 3)  # of each step: radians, and a share of the depth


class Bridge:
    def __init__(self, prepared: PreparedFrame, T_odom_camera: Array, points: Array, velocity: Array) -> None:
        """From the last view that was tracked, its landmarks in the camera frame, and its twist per second."""
        self._last, self._points, self._speed = prepared, points, velocity[3:]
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
            # Guessed depths confuse turning with sliding, and a camera keeps its speed far better than its heading.
            shift = self._speed * (prepared.frame.stamp_ns - self.path[-1][0]) * 1e-9
            points, seen = points[found.landmarks], features["observation"][found.features]
            guess, sigma = (
                make_pose(found.T_world_camera[:3, :3], shift),
                _SPEED_SHARE * float(np.linalg.norm(shift)) + 1e-3,
            )
            step = solve_pose(points, seen, guess, shift_sigma=sigma).T_world_camera
            self._last, self._points = prepared, transform(invert(step), points)
            self.path.append((prepared.frame.stamp_ns, self.path[-1][1] @ step))
            self._surfaces.append(self._points)

    def reach(self, start: Start) -> tuple[int, float, Array] | None:
        """For a new start at one of its views: its place in the path, the old unit per new one, and its covariance."""
        stamps_ns = [each for each, _ in self.path]
        (stamp_ns, _), (end_ns, end) = start.path[0], start.path[-1]
        if stamp_ns not in stamps_ns:
            return None
        old = self._surfaces[at := stamps_ns.index(stamp_ns)]
        points, focal_px = start.sightings.landmarks["position_m"], start.prepared.camera.focal_px
        by_depth = np.median(old[:, 2] * surface_at(old[:, :2] / old[:, 2:], points, focal_px)[0])
        by_speed = np.linalg.norm(self._speed) * (end_ns - stamp_ns) * 1e-9 / np.linalg.norm(end[:3, 3])
        scale_factor = np.sqrt(by_depth * np.clip(by_speed, by_depth / 2, 2 * by_depth))
        sigmas = at * _SIGMAS * np.repeat([1, np.median(old[:, 2])], 3)
        return at, float(scale_factor), np.diag(sigmas**2)
