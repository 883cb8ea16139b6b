"""What a keyframe saw, small enough to keep in the map, and where each such snapshot was taken."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from spec_slam.core.camera import Camera
from spec_slam.core.geometry import Array
from spec_slam.core.messages import Message

PLACE = np.dtype([("id", "i8"), ("T_map_camera", "f8", (4, 4))])
DEPTH_NOISE_PER_M = 0.004  # of a D435 or a Kinect, with a margin
_STEPS_PER_INVERSE_M = 1000


@dataclass(frozen=True)
class Snapshot(Message):
    """A pinhole view without distortion. The colour image has twice the depth's resolution."""

    T_keyframe_camera: Array
    intrinsics: Array
    """Width, height, fx, fy, cx and cy, of the depth."""
    noise_per_m: float
    """The deviation of inverse depth."""
    is_mounted: bool
    """The camera is on a robot, whose base says which way is up."""
    colour_jpeg: Array
    depth_png: Array
    mask_jpeg: Array
    """The network's two outputs, side by side. Empty if the mask was off."""

    @classmethod
    def of(
        cls,
        camera: Camera,
        rgb: Array,
        inverse_depth_per_m: Array,
        mask: Array | None,
        noise_per_m: float,
        T_keyframe_camera: Array,
        is_mounted: bool,
    ) -> Self:
        steps = np.minimum(inverse_depth_per_m * _STEPS_PER_INVERSE_M + 0.5, 65535).astype(np.uint16)
        return cls(
            T_keyframe_camera,
            np.array([camera.width, camera.height, *camera.parameters[:4]]),
            noise_per_m,
            is_mounted,
            jpeg(rgb),
            cv2.imencode(".png", steps)[1],
            np.zeros(0, np.uint8) if mask is None else jpeg((255 * np.hstack(cv2.split(mask))).astype(np.uint8)),
        )

    @property
    def camera(self) -> Camera:
        width, height, *pinhole = self.intrinsics.tolist()
        return Camera(int(width), int(height), *pinhole)

    def rays(self) -> Array:
        return pixel_rays(self.camera)

    def rgb(self, halved: bool = True) -> Array:
        flags = cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR
        return cv2.cvtColor(_decoded(self.colour_jpeg, flags), cv2.COLOR_BGR2RGB)

    def inverse_depth_per_m(self) -> Array:
        """0 where there is no reading."""
        return _decoded(self.depth_png, cv2.IMREAD_UNCHANGED) * np.float32(1 / _STEPS_PER_INVERSE_M)

    def mask(self) -> tuple[Array, Array]:
        """View dependence and the chance of a depth fault, at the depth's resolution."""
        camera = self.camera
        both = _decoded(self.mask_jpeg, cv2.IMREAD_GRAYSCALE) if len(self.mask_jpeg) else np.zeros((1, 2), np.uint8)
        first, second = (
            cv2.resize(half, (camera.width, camera.height)) / np.float32(255) for half in np.hsplit(both, 2)
        )
        return first, second


@dataclass(frozen=True)
class Survey(Message):
    """The snapshots of the main map, as the back end places them now."""

    places: Array
    """Of PLACE, oldest first."""
    stamp_ns: int


def snapshot_id(data: bytes) -> int:
    """From the content, so that it is a checksum too, and two maps never share one by chance."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def jpeg(image: Array) -> Array:
    return cv2.imencode(".jpg", image if image.ndim == 2 else image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]


def _decoded(data: Array, flags: int) -> Array:
    return np.asarray(cv2.imdecode(data, flags))


@lru_cache(4)
def pixel_rays(camera: Camera) -> Array:
    return camera.pixel_rays().astype(np.float32)
