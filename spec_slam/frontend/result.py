"""What tracking says about one frame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.messages import FramePose, Keyframe
from spec_slam.uncertainty.network import Mask


class State(StrEnum):
    INITIALISING = "initialising"
    """No frame has yet had enough texture and depth to start a map, or the back end has yet to answer."""
    TRACKING = "tracking"
    COASTING = "coasting"
    """Vision has nothing to hold on to. The pose comes from the other sensors, and its covariance grows."""
    LOST = "lost"
    """The place in the map is unknown. Odometry may still go on, in a sub-map."""
    DROPPED = "dropped"
    """The frame was ignored, because its stamp is zero or no later than the last one."""


def _unknown() -> Array:
    return np.full((6, 6), np.inf)


@dataclass(frozen=True)
class TrackResult:
    stamp_ns: int
    state: State
    pose: FramePose | None = None
    T_odom_camera: Array | None = None
    """It never jumps. None if there is no odometry."""
    is_metric: bool = False
    """False while a single camera's scale is unknown; lengths are then in an arbitrary unit."""
    covariance: Array = field(default_factory=_unknown)
    """Of the pose in the map: rotation (rad) then translation (m), in the camera frame."""
    odom_covariance: Array = field(default_factory=_unknown)
    """Likewise in odom, where it only grows."""
    step_covariance: Array = field(default_factory=_unknown)
    """Likewise against the landmarks in view."""
    velocity: Array = field(default_factory=lambda: np.zeros(6))
    """A twist per second, in the camera frame."""
    velocity_covariance: Array = field(default_factory=_unknown)
    pixels: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Where landmarks were found."""
    trust: Array = field(default_factory=lambda: np.zeros(0))
    """Of each of those, from 0 to 1."""
    keyframe: Keyframe | None = None
    earlier: tuple[FramePose, ...] = ()
    """Poses of past frames, found only now that a single camera has moved far enough."""
    find_mask: Callable[[], Mask | None] = field(default=lambda: None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "find_mask"}

    @cached_property
    def mask(self) -> Array | None:
        """8 bits at the image's size; 255 is least trusted. Made on first use; None once the frame is gone."""
        mask = vars(self).get("find_mask", lambda: None)()
        return mask.image() if mask else None

    @property
    def T_map_camera(self) -> Array | None:
        """None unless the state is TRACKING or COASTING."""
        placed = self.state in (State.TRACKING, State.COASTING)
        return self.pose.T_map_camera if self.pose and placed else None
