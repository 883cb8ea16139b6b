"""What the tracker and the back end tell each other, and its form as bytes."""

import io
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from spec_slam.geometry.poses import Array

PATCH_PX = 21
GAP_DEVIATIONS = 2.0
"""The farthest that a camera can have gone during a gap in tracking, in deviations of `Keyframe.covariance`."""

# The statistics that weight a landmark; see uncertainty.trust.
EVIDENCE = np.dtype(
    [
        ("view_dependence", "f4"),  # the network's, from 0 to 1, averaged over keyframes
        ("wander_px2", "f4"),  # recent squared reprojection error beyond what noise explains
        ("depth_conflict", "f4"),  # recent share of depth readings that contradicted the landmark
        ("hits", "f4"),
        ("misses", "f4"),
    ]
)
PLACEMENT = np.dtype(
    [
        ("id", "i8"),
        ("position_m", "f8", 3),
        ("spread_m", "f4", 3),  # one deviation of the position, along the ray it was first seen on
        ("axes_m", "f4", (2, 3)),  # one patch pixel to the right and one down, on the surface
    ]
)
LANDMARK = np.dtype(
    [*PLACEMENT.descr, ("descriptor", "u8", 4), ("evidence", EVIDENCE), ("patch", "u1", (PATCH_PX, PATCH_PX))]
)
OBSERVATION = np.dtype(
    [
        ("id", "i8"),
        ("ray", "f4", 2),
        ("ray_covariance", "f4", 3),  # xx, xy, yy
        ("inverse_depth_per_m", "f4"),
        ("inverse_depth_weight_m", "f4"),  # one over its deviation; 0 when there is no trusted reading
    ]
)
# A fresh ORB detection, not yet tied to a landmark.
FEATURE = np.dtype([("observation", OBSERVATION), ("descriptor", "u8", 4)])
RECORD = np.dtype([("id", "i8"), ("evidence", EVIDENCE)])
WHEELS = np.dtype(
    [
        ("T_wheels_base", "f8", (4, 4)),
        ("odometer", "f8", 2),  # metres driven and radians turned, either way
        ("epoch", "i8"),  # two readings can be compared if they have the same, and it is not 0
    ]
)
WALL_POINT = np.dtype([("position_m", "f4", 3), ("rgb", "u1", 3)])
SEGMENT = np.dtype(
    [
        ("ends_m", "f4", (2, 3)),  # on the floor; a reflector's run from left to right, seen from the room
        ("size_m", "f4"),  # a reflector's height, or an edit's width
        ("kind", "u1"),  # see types.segments
        ("confidence", "f4"),
    ]
)
# A further camera's pose in the frame of the main camera's last keyframe.
TIE = np.dtype([("keyframe_id", "i8"), ("T_other_camera", "f8", (4, 4)), ("covariance", "f8", (6, 6))])
KEYFRAME_POSE = np.dtype(
    [
        ("id", "i8"),
        ("segment", "i8"),
        ("submap", "i8"),  # the id of the anchor: the keyframe that holds this sub-map's frame in place
        ("stamp_ns", "i8"),
        ("T_map_camera", "f8", (4, 4)),
        ("T_odom_camera", "f8", (4, 4)),
        ("scale", "f8"),  # map units per unit of odometry; 1 unless there is a single camera
        ("metric", "?"),  # the map's unit is the metre
    ]
)


@dataclass(frozen=True)
class Message:
    """Fields are numbers and arrays, so a message travels as an .npz archive with no pickle in it."""

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **{each.name: getattr(self, each.name) for each in fields(self)})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return cls(**{name: array if array.ndim else array.item() for name, array in archive.items()})


@dataclass(frozen=True)
class Keyframe(Message):
    id: int
    segment: int
    """Names an unbroken run of tracking. Odometry means nothing between two segments."""
    stamp_ns: int
    T_odom_camera: Array
    odom_slip: Array
    """Where this keyframe's odom frame lies in the last one's. They differ when vision corrects dead reckoning."""
    T_base_camera: Array
    """The identity if it is not known."""
    covariance: Array
    """Of the step from the last keyframe, or of the break before a segment's first; in the camera frame."""
    focal_px: float
    typical_depth: float
    is_ranged: bool
    """The rig has depth or stereo, so its unit is the metre."""
    imu: Array
    """The readings since the last keyframe, along the camera's axes."""
    imu_lever_m: Array
    is_stereo: bool
    depth_offset_per_m: float
    """What the tracker has added to the measured inverse depths."""
    wheels: Array
    """One row of WHEELS."""
    observations: Array
    new_landmarks: Array
    """In this keyframe's camera frame. Each is among the observations too."""
    features: Array
    walls: Array
    """Of WALL_POINT: a planar scan of the tall things in view, in the camera frame. Only a robot with depth has one."""
    records: Array
    """The tracker's latest evidence on every landmark that it holds."""
    snapshot: Array
    """The bytes of a `Snapshot`; none unless a mapper needs them."""
    camera_number: int = 0
    tie: Array = field(default_factory=lambda: np.zeros(0, TIE))
    """One row, or none."""


@dataclass(frozen=True)
class MapUpdate(Message):
    """The back end's reply to a keyframe: the optimised map around it."""

    keyframe_id: int
    segment: int
    submap: int
    is_main_map: bool
    """False in a sub-map that has not yet been joined to the largest one."""
    is_provisional: bool
    """The place in the map rests on the user's word alone."""
    is_metric: bool
    scale: float
    T_map_odom: Array
    """After odometry is multiplied by `scale`."""
    depth_offset_per_m: float
    wheel_scale: float
    """True distance over the wheels' own."""
    inertial: Array
    """One row of INERTIAL, or none while the IMU is not understood."""
    covariance: Array
    """The keyframe's covariance in its sub-map, as a twist in the odom frame."""
    held: Array
    """New places in the map frame for the landmarks that the tracker has."""
    added: Array
    """Whole landmarks that it lacks."""
    reflectors: Array
    """Of SEGMENT: the mirrors and panes nearby, in the map frame."""


@dataclass(frozen=True)
class MapSummary(Message):
    keyframes: Array
    """Including the culled ones."""
    main_submap: int
    kept_keyframes: int
    landmarks: int
    loops: Array
    """Pairs of keyframe ids."""

    def loop_ends_m(self) -> Array:
        """The two positions of each loop in the main map."""
        known = self.loops[np.isin(self.loops, self.keyframes["id"]).all(1)]
        ends = self.keyframes[np.searchsorted(self.keyframes["id"], known)]
        return ends[ends["submap"][:, 0] == self.main_submap]["T_map_camera"][..., :3, 3]


@dataclass(frozen=True)
class FrameNote(Message):
    """What a run's report shows of one frame."""

    stamp_ns: int
    state: str
    inliers: int
    glare_share: float
    """Of the last keyframe's image."""
    latency_ms: float
    overlay_jpeg: Array
    """Empty for all but a few frames."""
    trouble: str
    """Why it may not have been tracked; see report.verdict."""


@dataclass(frozen=True)
class FramePose:
    """A tracked frame as odometry knew it, with the keyframe whose corrections it follows."""

    stamp_ns: int
    keyframe_id: int
    T_odom_camera: Array
    submap: int
    T_map_camera: Array
    """In that sub-map's frame."""


def move_landmarks(landmarks: Array, T_new_old: Array, scale: float = 1.0) -> None:
    """Scales them about the origin, then moves them."""
    rotation = scale * T_new_old[:3, :3]
    landmarks["position_m"] = landmarks["position_m"] @ rotation.T + T_new_old[:3, 3]
    landmarks["spread_m"] = landmarks["spread_m"] @ rotation.T
    landmarks["axes_m"] = (landmarks["axes_m"].reshape(-1, 3) @ rotation.T).reshape(-1, 2, 3)
