"""What tracking says about one frame."""

from dataclasses import dataclass
from enum import StrEnum

from spec_slam.core.geometry import Array
from spec_slam.core.messages import FramePose, Keyframe
from spec_slam.uncertainty.network import Mask


class State(StrEnum):
    INITIALISING = "initialising"
    """No frame has yet had enough texture and depth to start a map."""
    TRACKING = "tracking"
    LOST = "lost"
    """The place in the map is unknown. Odometry may still go on, in a sub-map."""


@dataclass(frozen=True)
class TrackResult:
    stamp_ns: int
    state: State
    T_map_camera: Array | None = None
    """None unless the state is TRACKING."""
    odometry: FramePose | None = None
    covariance: Array | None = None
    """6x6, of the pose against the local map: rotation (rad) then translation (m), in the camera frame."""
    velocity: Array | None = None
    """A twist per second, in the camera frame."""
    submap: int = 0
    """Changes when another sub-map outgrows the main one, and so takes over the map frame."""
    inliers: int = 0
    keyframe: Keyframe | None = None
    mask: Mask | None = None
    """On keyframes, which is when the network runs."""
