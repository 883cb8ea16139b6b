"""What tracking says about one frame."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from spec_slam.core.geometry import Array
from spec_slam.core.messages import FramePose, Keyframe


class State(StrEnum):
    INITIALISING = "initialising"
    """No frame has yet had enough texture and depth to start a map."""
    TRACKING = "tracking"
    LOST = "lost"
    """The place in the map is unknown. Odometry may still go on, in a sub-map."""
    DROPPED = "dropped"
    """The frame was ignored, because its stamp is zero or no later than the last one."""


@dataclass(frozen=True)
class TrackResult:
    stamp_ns: int
    state: State
    pose: FramePose | None = None
    covariance: Array = field(default_factory=lambda: np.full((6, 6), np.inf))
    """Of the pose against the local map: rotation (rad) then translation (m), in the camera frame."""
    velocity: Array = field(default_factory=lambda: np.zeros(6))
    """A twist per second, in the camera frame."""
    pixels: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Where landmarks were found."""
    trust: Array = field(default_factory=lambda: np.zeros(0))
    """Of each of those, from 0 to 1."""
    keyframe: Keyframe | None = None

    @property
    def T_map_camera(self) -> Array | None:
        """None unless the state is TRACKING."""
        return self.pose.T_map_odom @ self.pose.T_odom_camera if self.pose and self.state is State.TRACKING else None
