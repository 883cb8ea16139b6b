"""A map as photogrammetry sees it: posed pictures, and the points that they show."""

from typing import NamedTuple

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.types.snapshot import Snapshot


class PosedPicture(NamedTuple):
    snapshot: Snapshot
    T_map_camera: Array
    points: Array
    """Rows of the cloud."""
    pixels: Array
    """Where each was seen."""
    is_glare: Array
    """Coarser than the picture."""

    @property
    def camera(self) -> Camera:
        return self.snapshot.colour_camera


class PosedPictures(NamedTuple):
    pictures: list[PosedPicture]
    points_m: Array
    rgb: Array
