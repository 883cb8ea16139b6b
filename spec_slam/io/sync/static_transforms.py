"""How things are mounted on each other, as `/tf_static` tells."""

from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array, from_quaternion, invert


class StaticTransforms:
    def __init__(self) -> None:
        self.links: dict[str, tuple[str, Array]] = {}
        """For each child frame, its parent and T_parent_child."""

    def add(self, message: Any) -> None:
        """From a TFMessage."""
        for link in message.transforms:
            if (pose := pose_of(link.transform.translation, link.transform.rotation)) is not None:
                self.links[link.child_frame_id.lstrip("/")] = link.header.frame_id.lstrip("/"), pose

    def to_root(self, frame: str) -> tuple[str, Array]:
        """The top of the frame's tree, and T_root_frame."""
        frame, pose = frame.lstrip("/"), np.eye(4)
        for _ in range(len(self.links)):  # bounded, since a faulty tree may have a cycle
            if frame in self.links:
                frame, T_parent_child = self.links[frame]
                pose = T_parent_child @ pose
        return frame, pose

    def between(self, a: str, b: str) -> Array | None:
        """T_a_b, if the two are connected."""
        (root_a, T_root_a), (root_b, T_root_b) = self.to_root(a), self.to_root(b)
        return invert(T_root_a) @ T_root_b if root_a == root_b else None


def pose_of(position: Any, orientation: Any) -> Array | None:
    """None if the numbers describe no pose."""
    numbers = np.array([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])
    return from_quaternion(numbers[:3], numbers[3:]) if np.isfinite(numbers).all() and numbers[3:].any() else None
