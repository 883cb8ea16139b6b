"""One training sample: what the network sees, and what it is told at half that resolution."""

from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert
from spec_slam.simulation.sensors import brightness
from spec_slam.uncertainty.motion import View, mismatch, warp

WIDTH, HEIGHT = 256, 192
SSIM_SHARE = 0.85

_TARGET = ("f2", (HEIGHT // 2, WIDTH // 2))
# NaN in a target means that it is not known there.
SAMPLE = np.dtype(
    [
        ("rgb", "u1", (HEIGHT, WIDTH, 3)),
        ("depth_m", "f2", (HEIGHT, WIDTH)),
        ("mismatch", *_TARGET),
        ("residual", *_TARGET),
        ("contrast", *_TARGET),
        ("specular_share", *_TARGET),
        ("depth_fault", *_TARGET),
    ]
)


class Shot(NamedTuple):
    rgb: Array
    depth_m: Array
    T_world_camera: Array


def blank_sample() -> Array:
    sample = np.zeros((), SAMPLE)
    sample["residual"] = sample["specular_share"] = sample["depth_fault"] = np.nan
    return sample


def halved(image: Array) -> Array:
    return cv2.resize(image.astype(np.float32), None, None, 0.5, 0.5, cv2.INTER_AREA)


def mismatch_with(shot: Shot, neighbour: Shot, camera: Camera) -> Array:
    view, earlier = (View.halved(each.rgb, each.depth_m) for each in (shot, neighbour))
    return mismatch(view, earlier, camera, invert(neighbour.T_world_camera) @ shot.T_world_camera)


def photometric_targets(shot: Shot, neighbour: Shot, camera: Camera) -> tuple[Array, Array]:
    """D3VO's residual against a neighbouring view, and the local contrast that would explain part of it."""
    view, other = (
        View(cv2.GaussianBlur(brightness(each.rgb / np.float32(255)), (3, 3), 0.7), each.depth_m)
        for each in (shot, neighbour)
    )
    grey, (warped, visible) = (
        view.grey,
        warp(view, other, camera, invert(neighbour.T_world_camera) @ shot.T_world_camera),
    )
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
