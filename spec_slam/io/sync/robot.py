"""What the transform tree says about the robot, and where a camera sits on it."""

import logging

import numpy as np

from spec_slam.config import RosConfig
from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, invert
from spec_slam.io.sync.transforms import TransformBuffer

_log = logging.getLogger(__name__)

EXTRAPOLATION_NS = 150_000_000
_HELD_NS = 1_000_000_000
_FOOTPRINT = "base_footprint"  # REP 120's frame on the floor


class Robot:
    def __init__(self, frames: RosConfig) -> None:
        self.transforms, self._frames = TransformBuffer(), frames
        self._has_body_axes: dict[str, bool] = {}

    def root(self, frame: str) -> str:
        """The top of the frame's tree, under odom. Odometry attaches there, since a frame has only one parent."""
        return self.transforms.ancestors(frame, below=(self._frames.odom_frame, self._frames.map_frame))[-1]

    def carries(self, frame: str) -> bool:
        return self.root(frame) == self.root(self._frames.base_frame)

    def floor_frame(self) -> str:
        prefix = self._frames.base_frame.removesuffix("base_link") if "base_link" in self._frames.base_frame else ""
        return next(filter(self.carries, (prefix + _FOOTPRINT, _FOOTPRINT)), self.root(self._frames.base_frame))

    def T_base_camera(self, camera_frame: str, stamp_ns: int | None) -> Array | None:
        """In the robot's frame on the floor."""
        return self.camera_in(self.floor_frame(), camera_frame, stamp_ns) if self.carries(camera_frame) else None

    def camera_in(self, frame: str, camera_frame: str, stamp_ns: int | None) -> Array | None:
        """The pose of the camera's optical axes. With no time, only fixed links count."""
        if stamp_ns is None:
            pose = self.transforms.fixed(frame, camera_frame)
        else:
            pose = self.transforms.between(frame, camera_frame, stamp_ns, EXTRAPOLATION_NS)
            if pose is None:
                pose = self._at_rest(frame, camera_frame, stamp_ns)
        return None if pose is None else pose @ self.T_frame_optical(camera_frame)

    def T_frame_optical(self, camera_frame: str) -> Array:
        """Simulators often stamp images with a frame whose x looks ahead. Its z then points up and its y is level."""
        if camera_frame not in self._has_body_axes and self.carries(camera_frame):
            pose = self.transforms.between(self._frames.base_frame, camera_frame)
            is_upright = pose is not None and pose[2, 2] > 0.3 and abs(pose[2, 1]) < 0.2
            self._has_body_axes[camera_frame] = is_upright and "optical" not in camera_frame
            if self._has_body_axes[camera_frame]:
                _log.warning(
                    "images are stamped with %s, whose z points up, so the camera is taken to look along its x. "
                    "Stamp them with a frame that has optical axes, and 'optical' in its name",
                    camera_frame,
                )
        return T_BODY_OPTICAL if self._has_body_axes.get(camera_frame) else np.eye(4)

    def between_cameras(self, a: str, b: str) -> Array | None:
        pose = self.camera_in(a, b, None)
        return None if pose is None else invert(self.T_frame_optical(a)) @ pose

    def _at_rest(self, frame: str, camera_frame: str, stamp_ns: int) -> Array | None:
        """A joint that is published seldom still counts, for a moment, if it was not moving."""
        latest = self.transforms.between(frame, camera_frame)
        predicted = self.transforms.between(frame, camera_frame, stamp_ns, _HELD_NS)
        return (
            latest if latest is not None and predicted is not None and np.allclose(latest, predicted, 0, 2e-3) else None
        )
