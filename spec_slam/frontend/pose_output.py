"""From the tracker's own frame and unit to what users get: poses in the map and in odom, with their covariance.

A single camera's unit is arbitrary, and the back end keeps revising what it is worth. The tracker never rescales.
"""

import math

import numpy as np

from spec_slam.frontend.result import State, TrackResult
from spec_slam.geometry.poses import Array, invert, moved_covariance, scaled, scaled_covariance
from spec_slam.types.messages import FramePose, MapUpdate


class PoseOutput:
    def __init__(self, calibration_error: float) -> None:
        self._calibration_error, self._start, self._depth = calibration_error, np.zeros(3), 0.0
        self.T_map_odom, self.scale, self.submap, self.state = np.eye(4), 1.0, -1, State.INITIALISING
        self.is_metric = self.is_provisional = False
        self._odom_shift_m = np.zeros(3)
        # As twists in the odom frame, in which they simply add up.
        self._map_covariance, self._odom_covariance = np.zeros((6, 6)), np.zeros((6, 6))

    def start(self, submap: int, state: State, is_metric: bool, T_odom_camera: Array) -> None:
        self.T_map_odom, self.submap, self.state, self._map_covariance = np.eye(4), submap, state, np.zeros((6, 6))
        self.is_metric, self._start = is_metric, T_odom_camera[:3, 3]
        self._rescale(1.0, T_odom_camera)

    def lose_place(self) -> None:
        self.state = State.LOST

    def note_slip(self, slip: Array) -> None:
        self.T_map_odom = self.T_map_odom @ scaled(slip, self.scale)

    def note_step(self, T_odom_camera: Array, covariance: Array, typical_depth: float) -> None:
        self._depth = typical_depth
        step = moved_covariance(scaled(T_odom_camera, self.scale), scaled_covariance(covariance, self.scale))
        self._map_covariance, self._odom_covariance = self._map_covariance + step, self._odom_covariance + step

    def correct(self, update: MapUpdate, T_map_odom: Array, T_odom_camera: Array) -> None:
        self.T_map_odom, self.submap, self._map_covariance = T_map_odom, update.submap, update.covariance
        self.state, self.is_metric = State.TRACKING if update.is_main_map else State.LOST, update.is_metric
        self.is_provisional = update.is_provisional
        self._rescale(update.scale, T_odom_camera)

    def pose(self, stamp_ns: int, keyframe_id: int, T_odom_camera: Array) -> FramePose:
        return FramePose(
            stamp_ns, keyframe_id, T_odom_camera, self.submap, self.T_map_odom @ scaled(T_odom_camera, self.scale)
        )

    def result(self, pose: FramePose, covariance: Array, velocity: Array, velocity_covariance: Array) -> TrackResult:
        """`covariance` is against the last keyframe."""
        odometry, local = scaled(pose.T_odom_camera, self.scale), scaled_covariance(covariance, self.scale)
        in_map, in_odom = (
            moved_covariance(invert(odometry), np.array([self._map_covariance, self._odom_covariance])) + local
        )
        # An error in the lens or the baseline is the same in every view, so no number of them averages it out.
        reach_m = self.scale * min(math.dist(pose.T_odom_camera[:3, 3], self._start), self._depth)
        in_map[3:, 3:] += (self._calibration_error * reach_m) ** 2 * np.eye(3)
        odometry[:3, 3] += self._odom_shift_m
        velocity = np.append(velocity[:3], self.scale * velocity[3:])
        motion = velocity, scaled_covariance(velocity_covariance, self.scale)
        return TrackResult(pose.stamp_ns, self.state, pose, odometry, self.is_metric, in_map, in_odom, local, *motion)

    def _rescale(self, scale: float, T_odom_camera: Array) -> None:
        """About the camera, so that odometry does not jump."""
        self._odom_shift_m, self.scale = self._odom_shift_m + (self.scale - scale) * T_odom_camera[:3, 3], scale
