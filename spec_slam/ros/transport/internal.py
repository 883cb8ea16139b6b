"""What only the nodes need to tell each other."""

from dataclasses import dataclass
from typing import ClassVar

from spec_slam.geometry.poses import Array
from spec_slam.types.messages import FramePose, Message


@dataclass(frozen=True)
class FrameReport(Message):
    """What the back end needs of each frame, for the trajectory."""

    stamp_ns: int
    keyframe_id: int
    T_odom_camera: Array
    submap: int
    T_map_camera: Array
    state: str
    T_camera_body: Array

    @property
    def pose(self) -> FramePose:
        return FramePose(self.stamp_ns, self.keyframe_id, self.T_odom_camera, self.submap, self.T_map_camera)


@dataclass(frozen=True)
class Wanted(Message):
    MOST: ClassVar[int] = 8
    snapshot_ids: Array


@dataclass(frozen=True)
class BackendStatus(Message):
    last_keyframe_id: int
    ended_segment: int
    """A segment that the tracker must not continue, since the map or the pose was replaced under it."""
