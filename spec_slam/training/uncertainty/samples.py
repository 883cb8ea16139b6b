"""One training sample: what the network sees, and what it is told at half that resolution."""

from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.simulation.sensors import brightness

WIDTH, HEIGHT = 256, 192
SSIM_SHARE = 0.85

_TARGET = ("f2", (HEIGHT // 2, WIDTH // 2))
# NaN in a target means that it is not known there.
SAMPLE = np.dtype(
    [
        ("rgb", "u1", (HEIGHT, WIDTH, 3)),
        ("depth_m", "f2", (HEIGHT, WIDTH)),
        ("residual", *_TARGET),
        ("contrast", *_TARGET),
        ("specular_share", *_TARGET),
        ("depth_fault", *_TARGET),
    ]
)


class PreparedFrame(NamedTuple):
    rgb: Array
    depth_m: Array
    T_world_camera: Array


def halved(image: Array) -> Array:
    return cv2.resize(image.astype(np.float32), None, None, 0.5, 0.5, cv2.INTER_AREA)


def photometric_targets(view: PreparedFrame, neighbour: PreparedFrame, camera: Camera) -> tuple[Array, Array]:
    """D3VO's residual against a neighbouring view, and the local contrast that would explain part of it."""
    grey, other = (cv2.GaussianBlur(brightness(v.rgb / np.float32(255)), (3, 3), 0.7) for v in (view, neighbour))
    points = (camera.pixel_rays() * view.depth_m[..., None]).reshape(-1, 3)
    points = transform(invert(neighbour.T_world_camera) @ view.T_world_camera, points)
    pixels = np.nan_to_num(camera.project(points), nan=-9).reshape(*grey.shape, 2).astype(np.float32)
    warped = cv2.remap(other, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    depth_there_m = cv2.remap(neighbour.depth_m, pixels, None, cv2.INTER_NEAREST)
    agrees = np.abs(depth_there_m - points[:, 2].reshape(grey.shape)) < 0.08 * depth_there_m
    visible = cv2.erode((agrees & (view.depth_m > 0)).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if visible.sum() > 100:
        gain = grey[visible].std() / (warped[visible].std() + 1e-4)
        warped = gain * (warped - warped[visible].mean()) + grey[visible].mean()
    residual = SSIM_SHARE / 2 * (1 - _ssim(grey, warped)) + (1 - SSIM_SHARE) * np.abs(grey - warped)
    deviation = np.sqrt(np.maximum(_covariance(grey, grey), 0))
    return halved(np.where(visible, residual, np.nan)), halved(deviation / (deviation + 0.03))


def _local_mean(image: Array) -> Array:
    return cv2.blur(image, (3, 3))


def _covariance(a: Array, b: Array) -> Array:
    return np.asarray(_local_mean(a * b) - _local_mean(a) * _local_mean(b))


def _ssim(a: Array, b: Array) -> Array:
    mean_a, mean_b = _local_mean(a), _local_mean(b)
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    structure = (2 * _covariance(a, b) + 0.03**2) / (_covariance(a, a) + _covariance(b, b) + 0.03**2)
    return np.asarray(np.clip(luminance * structure, -1, 1))
