"""What a keyframe saw, small enough to keep in the map, and where each such snapshot was taken."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera, at_unit_depth
from spec_slam.geometry.poses import Array
from spec_slam.types.messages import Message

PLACE = np.dtype(
    [("id", "i8"), ("T_map_camera", "f8", (4, 4)), ("unit_m", "f8"), ("examined", "?"), ("base_m", "f8", 3)]
)
DEPTH_NOISE_PER_M = 0.004  # of a D435 or a Kinect, with a margin
_STEPS_PER_INVERSE_M = 1000


@dataclass(frozen=True)
class Snapshot(Message):
    """A pinhole view without distortion. The colour image has twice the depth's resolution."""

    stamp_ns: int
    T_keyframe_camera: Array
    lens: Array
    """The real camera's width, height and parameters."""
    intrinsics: Array
    """Width, height, fx, fy, cx and cy, of the depth."""
    noise_per_m: float
    """The deviation of inverse depth."""
    is_sparse: bool
    """A single camera's: it has depth only under landmarks, and in the unit of its odometry."""
    is_mounted: bool
    """The camera is on a robot, whose base says which way is up."""
    colour_jpeg: Array
    depth_png: Array
    mask_jpeg: Array
    """The network's two outputs, side by side. Empty if the mask was off."""

    @property
    def camera(self) -> Camera:
        width, height, *pinhole = self.intrinsics.tolist()
        return Camera(int(width), int(height), *pinhole)

    @property
    def colour_camera(self) -> Camera:
        return self.camera.resized(2 * self.camera.width, 2 * self.camera.height)

    @property
    def real_camera(self) -> Camera:
        width, height, fx, fy, cx, cy, *distortion, fisheye = self.lens.tolist()
        return Camera(int(width), int(height), fx, fy, cx, cy, tuple(distortion[: 4 if fisheye else 8]), bool(fisheye))

    def through(self, lens: Camera) -> "Snapshot":
        """A single camera's, as it would have been taken had its lens been known to be that one."""
        real, camera, sparse = self.real_camera, self.camera, self.inverse_depth_per_m()
        sources = _sources_through(lens, real, self.colour_camera)
        colour = cv2.remap(self.rgb(halved=False), sources, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        pixels = camera.project(at_unit_depth(lens.rays(real.project(self.rays()[sparse > 0]))))
        moved, shown = np.zeros_like(sparse), camera.contains(pixels)
        moved[tuple(pixels[shown].round().astype(int).T[::-1])] = sparse[sparse > 0][shown]
        return replace(
            self,
            lens=np.array([lens.width, lens.height, *lens.parameters]),
            colour_jpeg=jpeg(colour),
            depth_png=depth_png(moved),
        )

    def rays(self) -> Array:
        return pixel_rays(self.camera)

    def rgb(self, halved: bool = True) -> Array:
        flags = cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR
        return cv2.cvtColor(_decoded(self.colour_jpeg, flags), cv2.COLOR_BGR2RGB)

    def inverse_depth_per_m(self) -> Array:
        """0 where there is no reading."""
        return _decoded(self.depth_png, cv2.IMREAD_UNCHANGED) * np.float32(1 / _STEPS_PER_INVERSE_M)

    def dense_inverse_depth_per_m(self) -> Array:
        """Without a single camera's few landmarks, which are in another unit."""
        return self.inverse_depth_per_m() * (not self.is_sparse)

    def mask(self) -> tuple[Array, Array]:
        """View dependence and the chance of a depth fault, at the depth's resolution."""
        camera = self.camera
        both = _decoded(self.mask_jpeg, cv2.IMREAD_GRAYSCALE) if len(self.mask_jpeg) else np.zeros((1, 2), np.uint8)
        first, second = (
            cv2.resize(half, (camera.width, camera.height)) / np.float32(255) for half in np.hsplit(both, 2)
        )
        return first, second


@dataclass(frozen=True)
class SnapshotIndex(Message):
    """The snapshots of the main map, as the back end places them now."""

    places: Array
    """Of PLACE, oldest first. A unit is that of a sparse snapshot's depth. The robot's base is NaN if there is none."""
    is_metric: bool
    stamp_ns: int
    edits: Array
    """Of SEGMENT, oldest first."""


def content_id(data: bytes) -> int:
    """From the content, so that it is a checksum too, and two maps never share one by chance."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def depth_png(inverse_depth_per_m: Array) -> Array:
    return cv2.imencode(".png", np.minimum(inverse_depth_per_m * _STEPS_PER_INVERSE_M + 0.5, 65535).astype(np.uint16))[
        1
    ]


def mask_jpeg(layers: Array) -> Array:
    return jpeg((255 * np.hstack(cv2.split(layers))).astype(np.uint8))


def jpeg(image: Array) -> Array:
    return cv2.imencode(".jpg", image if image.ndim == 2 else image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]


def _decoded(data: Array, flags: int) -> Array:
    return np.asarray(cv2.imdecode(data, flags))


@lru_cache(1)
def _sources_through(lens: Camera, real: Camera, ideal: Camera) -> Array:
    rays = real.rays(lens.project(ideal.pixel_rays().reshape(-1, 3)))
    return np.nan_to_num(ideal.project(at_unit_depth(rays))).astype(np.float32).reshape(ideal.height, ideal.width, 2)


@lru_cache(4)
def pixel_rays(camera: Camera) -> Array:
    return camera.pixel_rays().astype(np.float32)
