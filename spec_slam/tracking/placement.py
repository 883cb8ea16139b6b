"""Where odom lies in the map, and how much error has built up in each."""

import numpy as np

from spec_slam.core.geometry import Array, invert, moved_covariance
from spec_slam.core.messages import MapUpdate
from spec_slam.tracking.result import State


class Placement:
    def __init__(self) -> None:
        self.T_map_odom, self.submap, self.state = np.eye(4), -1, State.INITIALISING
        # As twists in the odom frame, in which they simply add up.
        self._map_drift, self._odom_drift = np.zeros((6, 6)), np.zeros((6, 6))

    def start(self, submap: int, state: State) -> None:
        self.T_map_odom, self.submap, self.state, self._map_drift = np.eye(4), submap, state, np.zeros((6, 6))

    def note_step(self, T_odom_camera: Array, covariance: Array) -> None:
        step = moved_covariance(T_odom_camera, covariance)
        self._map_drift, self._odom_drift = self._map_drift + step, self._odom_drift + step

    def correct(self, update: MapUpdate, T_map_odom: Array) -> None:
        self.T_map_odom, self.submap, self._map_drift = T_map_odom, update.submap, update.drift
        self.state = State.TRACKING if update.is_main_map else State.LOST

    def covariances(self, T_odom_camera: Array, local: Array) -> tuple[Array, Array]:
        """Of a pose in the map and in odom, given that against the last keyframe."""
        in_map, in_odom = moved_covariance(invert(T_odom_camera), np.array([self._map_drift, self._odom_drift])) + local
        return in_map, in_odom
