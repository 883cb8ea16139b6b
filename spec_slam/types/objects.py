"""What the object mapper tells the back end, and the objects that the map then holds."""

from dataclasses import dataclass

import numpy as np

from spec_slam.geometry.poses import Array, transform
from spec_slam.types.mesh import Mesh
from spec_slam.types.messages import Message

SIGHTING = np.dtype(
    [
        ("snapshot_id", "i8"),
        ("T_camera_object", "f8", (4, 4)),
        ("sigmas", "f4", 6),  # of a twist in the object's frame
        ("unit_m", "f8"),  # its keyframe's scale when this was measured
    ]
)


@dataclass(frozen=True)
class Shape(Message):
    """In the object's frame, which is at the centre of its box, with z up."""

    category: str
    confidence: float
    size_m: Array
    symmetry: int
    """It looks the same so many times in a turn; 0 is round."""
    vertices_m: Array
    faces: Array


@dataclass(frozen=True)
class ObjectReport(Message):
    """Replaces all that was said of this object. Without sightings, it withdraws it."""

    id: int
    shape: Array
    """The bytes of a `Shape`."""
    sightings: Array


@dataclass(frozen=True)
class Examination(Message):
    """A snapshot has been searched for objects."""

    snapshot_id: int
    people: Array
    """Points on them, in its camera frame and unit."""


@dataclass(frozen=True)
class PlacedObject:
    id: int
    """A small number that stays."""
    shape: Shape
    T_map_object: Array
    key: int = 0
    """The id that its reports have."""

    def mesh(self) -> Mesh:
        """In the map frame, and in its category's colour."""
        hue = sum(self.shape.category.encode()) * 0.618
        rgb = (170 + 80 * np.cos(2 * np.pi * (hue + np.arange(3) / 3))).astype(np.uint8)
        vertices_m = transform(self.T_map_object, self.shape.vertices_m).astype(np.float32)
        return Mesh(vertices_m, self.shape.faces, np.tile(rgb, (len(vertices_m), 1)))

    @property
    def label_position_m(self) -> Array:
        return transform(self.T_map_object, np.array([0, 0, 0.55 * self.shape.size_m[2]]))
