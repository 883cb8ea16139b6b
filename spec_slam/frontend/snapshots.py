"""Makes a keyframe's snapshot: shrinks its images, removes the lens's distortion, and matches a stereo pair densely."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.image.stereo import StereoReader
from spec_slam.geometry.camera import MIN_SIDE_PX, Camera
from spec_slam.geometry.poses import Array, invert
from spec_slam.runtime.jit import allocating_kernel
from spec_slam.types.frame import is_above_floor
from spec_slam.types.snapshot import DEPTH_NOISE_PER_M, Snapshot, depth_png, jpeg, mask_jpeg

_AREA_PX = 320 * 240
_DISPARITY_NOISE_PX = 0.12
_LANDMARK_NOISE = 0.01  # of the typical inverse depth


def take_snapshot(prepared: PreparedFrame, landmarks: Array | None = None) -> Snapshot:
    """`landmarks`, in the camera frame, stand in for the depth that a single camera lacks."""
    real, image = prepared.camera, prepared.frame.image
    if isinstance(prepared.depth, StereoReader):
        camera, T_keyframe_camera = _shrunk(prepared.depth.rectified_camera), prepared.depth.T_left_rectified
        inverse_depth_per_m, px_m = prepared.depth.match_densely(camera)
        noise_per_m, sources = _DISPARITY_NOISE_PX / px_m, _sources(real, camera, T_keyframe_camera.tobytes())
    else:
        camera, T_keyframe_camera = _shrunk(real), invert(prepared.depth.T_depth_camera)
        noise_per_m, sources = DEPTH_NOISE_PER_M, _sources(real, camera, np.eye(4).tobytes())
        inverse_depth_per_m = _averaged(prepared.depth.depth_m, sources[0], prepared.depth.max_depth_m)
    if landmarks is not None:
        inside = camera.contains(pixels := camera.project(landmarks))
        inverse_depth_per_m[tuple(pixels[inside].round().astype(int).T[::-1])] = 1 / landmarks[inside, 2]
        noise_per_m = _LANDMARK_NOISE * float(np.median(1 / landmarks[inside, 2])) if inside.any() else noise_per_m
    while image.shape[1] >= 4 * camera.width:  # or fine texture would alias
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    mask = mask_jpeg(_resampled(prepared.mask.layers, sources[0][:, ::2, ::2], real)) if prepared.is_masked else None
    return Snapshot(
        stamp_ns=prepared.frame.stamp_ns,
        T_keyframe_camera=T_keyframe_camera,
        lens=np.array([real.width, real.height, *real.parameters]),
        intrinsics=np.array([camera.width, camera.height, *camera.parameters[:4]]),
        noise_per_m=noise_per_m,
        is_sparse=landmarks is not None,
        is_mounted=is_above_floor(prepared.frame.T_base_camera),
        colour_jpeg=jpeg(_resampled(image, sources[1], real)),
        depth_png=depth_png(inverse_depth_per_m),
        mask_jpeg=np.zeros(0, np.uint8) if mask is None else mask,
    )


def _shrunk(camera: Camera) -> Camera:
    scale = min(1, (_AREA_PX / (camera.width * camera.height)) ** 0.5)
    size = (max(MIN_SIDE_PX, round(scale * side)) for side in (camera.width, camera.height))
    return replace(camera, distortion=(), fisheye=False, readout_s=None).resized(*size)


@lru_cache(2)
def _sources(real: Camera, ideal: Camera, pose_bytes: bytes) -> list[Array]:
    """The real image's x and y under each pixel of the snapshot's depth, and under each of its colour image."""
    rotation = np.frombuffer(pose_bytes).reshape(4, 4)[:3, :3]
    grids = (each.pixel_rays() for each in (ideal, ideal.resized(2 * ideal.width, 2 * ideal.height)))
    sources = (real.project(rays.reshape(-1, 3) @ rotation.T).T.reshape(2, *rays.shape[:2]) for rays in grids)
    return [np.ascontiguousarray(np.nan_to_num(each, nan=-9), np.float32) for each in sources]


def _resampled(image: Array, sources: Array, real: Camera) -> Array:
    """`image` covers the real camera's view, at any resolution."""
    x, y = sources
    if image.shape[1] != real.width:
        x, y = (x + 0.5) * (image.shape[1] / real.width) - 0.5, (y + 0.5) * (image.shape[0] / real.height) - 0.5
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@allocating_kernel
def _averaged(depth_m: Array, sources: Array, max_depth_m: float) -> Array:
    """Inverse depth, from the nearest surface among four pixels, so that thin things stay and edges do not smear."""
    averaged, around = np.zeros(sources.shape[1:], np.float32), np.empty(4, np.float32)
    for row in range(sources.shape[1]):
        for column in range(sources.shape[2]):
            left, top = int(np.floor(sources[0, row, column])), int(np.floor(sources[1, row, column]))
            nearest = total = count = 0.0
            for at in range(4):
                x, y = left + at % 2, top + at // 2
                inside = 0 <= x < depth_m.shape[1] and 0 <= y < depth_m.shape[0]
                around[at] = 1 / depth_m[y, x] if inside and 0.1 < depth_m[y, x] < max_depth_m else 0
                nearest = max(nearest, around[at])
            for at in range(4):
                if around[at] >= 0.94 * nearest:
                    total, count = total + around[at], count + 1
            averaged[row, column] = total / count
    return averaged
