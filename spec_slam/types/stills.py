"""Pictures from one place under changing light."""

from dataclasses import dataclass

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array


@dataclass(frozen=True)
class Stills:
    images: Array
    """N x H x W, float32: linear grey, divided by each light's strength where that is known."""
    tint: Array
    """H x W x 3: what a pixel's grey is multiplied by, for its colour."""
    mask: Array
    lights: Array | None = None
    """N x 3, unit vectors towards them: x to the right, y up and z towards the camera."""
    depth_m: Array | None = None
    """0 where there is no reading."""
    camera: Camera | None = None
