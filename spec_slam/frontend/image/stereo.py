"""Depth from a stereo pair, found only on keyframes: under features, or everywhere for a snapshot."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from spec_slam.frontend.image.depth import Planes
from spec_slam.frontend.image.pyramid import smooth_grey
from spec_slam.geometry.camera import Camera, at_unit_depth
from spec_slam.geometry.poses import Array, make_pose
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.types.frame import Frame

_HALF_WIDTH, _HALF_HEIGHT = 5, 4
_WIDEST_RAY, _NEAREST_M = 1.6, 0.3
_MIN_CORRELATION, _UNIQUENESS, _MIN_DISPARITY_PX = 0.8, 0.6, 0.5
_BEST_SIGMA_PX = 0.2
_LEAST_CONTRAST = 0.6  # grey levels per pixel


class _Rectification(NamedTuple):
    R_rectified_left: Array
    focal_px: float
    centre_px: Array
    baseline_m: float
    maps: list[tuple[Array, Array]]


class StereoReader:
    every_frame = False

    def __init__(self, frame: Frame, left: Array) -> None:
        assert frame.right is not None
        self._left, self._right = left, frame.right
        self._rig = _rectification(frame.camera, frame.right.camera, frame.right.T_left_right.astype(float).tobytes())
        self.sigma_per_m = _BEST_SIGMA_PX / (self._rig.focal_px * self._rig.baseline_m)

    @cached_property
    def _images(self) -> tuple[Array, Array, Array]:
        """Both rectified, and the contrast of each window of the right one."""
        pair = zip((self._left, smooth_grey(self._right.image)), self._rig.maps, strict=True)
        left, right = (cv2.remap(image, *maps, cv2.INTER_LINEAR).astype(np.float32) for image, maps in pair)
        window = 2 * _HALF_WIDTH + 1, 2 * _HALF_HEIGHT + 1
        return left, right, cv2.blur(right * right, window) - cv2.blur(right, window) ** 2

    def planes(self, rays: Array, step_px: int = 1) -> Planes:
        rig = self._rig
        turned = at_unit_depth(rays) @ rig.R_rectified_left.T
        pixels, px_m = rig.focal_px * turned[:, :2] / turned[:, 2:] + rig.centre_px, rig.focal_px * rig.baseline_m
        found = _match_all(*self._images, pixels, int(min(px_m / _NEAREST_M, self._left.shape[1] / 5)))
        return Planes(
            found[:, 0] * turned[:, 2] / px_m, found[:, 1:3] @ rig.R_rectified_left[:2, :2] / px_m, found[:, 3]
        )

    @property
    def rectified_camera(self) -> Camera:
        rig, (height, width) = self._rig, self._rig.maps[0][0].shape
        return Camera(width, height, rig.focal_px, rig.focal_px, *rig.centre_px.tolist())

    @property
    def T_left_rectified(self) -> Array:
        return make_pose(self._rig.R_rectified_left.T, 0)

    def rectified_pair(self) -> tuple[Array, Array]:
        return self._images[0].astype(np.uint8), self._images[1].astype(np.uint8)

    def match_densely(self, camera: Camera) -> tuple[Array, float]:
        """Inverse depth in a smaller copy of the rectified camera, and its focal length times the baseline."""
        size, px_m = (camera.width, camera.height), camera.fx * self._rig.baseline_m
        reach_px = 16 * math.ceil(min(px_m / _NEAREST_M, camera.width / 8) / 16)
        pair = [cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.uint8) for image in self._images[:2]]
        matcher = cv2.StereoSGBM.create(0, reach_px, 5, 200, 800, 1, 31, 15, 150, 1, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        # Padded, or the matcher would leave out the left edge. Blank areas are only guessed, so they go.
        left, right = (np.pad(image, ((0, 0), (reach_px, 0))) for image in pair)
        disparity_px = matcher.compute(left, right)[:, reach_px:] / np.float32(16)
        contrast = cv2.blur(np.abs(cv2.Sobel(pair[0], cv2.CV_32F, 1, 0, scale=1 / 8)), (7, 7))
        sure = (contrast > _LEAST_CONTRAST) & (disparity_px > _MIN_DISPARITY_PX) & (disparity_px < np.arange(size[0]))
        sure &= cv2.erode(pair[0], np.ones((9, 9), np.uint8)) > 0  # rectifying leaves a black margin
        return np.where(sure, disparity_px / np.float32(px_m), 0), px_m


@lru_cache(2)
def _rectification(left: Camera, right: Camera, pose_bytes: bytes) -> _Rectification:
    """The grid keeps the left camera's pixels, so a pair that is already rectified is not blurred again."""
    T_left_right = np.frombuffer(pose_bytes).reshape(4, 4)
    baseline_m = float(np.linalg.norm(T_left_right[:3, 3]))
    across = T_left_right[:3, 3] / baseline_m
    down = np.cross(T_left_right[:3, 2] + [0, 0, 1], across)
    down /= np.linalg.norm(down)
    rotation = np.array([across, down, np.cross(across, down)])
    outline = left.rays(np.array([[x, y] for x in (0, left.cx, left.width) for y in (0, left.cy, left.height)]))
    outline = at_unit_depth(outline) @ rotation.T
    reach_px = left.fx * np.clip(outline[:, :2] / outline[:, 2:], -_WIDEST_RAY, _WIDEST_RAY)
    centre_px = np.round(-reach_px.min(0) - (left.cx, left.cy)) + np.array([left.cx, left.cy])
    width, height = np.ceil(reach_px.max(0) + centre_px).astype(int)
    rays = (np.indices((height, width))[::-1].reshape(2, -1).T - centre_px) / left.fx
    points, maps = at_unit_depth(rays) @ rotation, []
    for camera, turned in ((left, points), (right, points @ T_left_right[:3, :3])):
        pixels = np.nan_to_num(camera.project(turned), nan=-9).reshape(height, width, 2).astype(np.float32)
        maps.append((pixels[..., 0].copy(), pixels[..., 1].copy()))
    return _Rectification(rotation, left.fx, centre_px, baseline_m, maps)


@allocating_kernel
def _match_all(left: Array, right: Array, variance: Array, pixels: Array, widest_px: int) -> Array:
    """Rows of disparity, its slope in x and y, and support; zeros where there is no sure match."""
    found, scores = np.zeros((len(pixels), 4)), np.empty(widest_px + 1, np.float32)
    template = np.empty((2 * _HALF_HEIGHT + 1, 2 * _HALF_WIDTH + 1), np.float32)
    window, gradient = np.empty(template.size), np.empty((3, template.size))
    for i in range(len(pixels)):
        x, y = round(pixels[i, 0]), round(pixels[i, 1])
        if not (
            _HALF_WIDTH + 4 <= x < left.shape[1] - _HALF_WIDTH - 4 and _HALF_HEIGHT <= y < left.shape[0] - _HALF_HEIGHT
        ):
            continue
        _normalised_template(left, x, y, template)
        whole_px = _best_disparity(template, right, variance, x, y, scores[: min(widest_px, x - _HALF_WIDTH - 3) + 1])
        if whole_px < 0:
            continue
        disparity, slope_x, slope_y, sigma_px = _refined(template, right, x, y, whole_px, window, gradient)
        if abs(disparity - whole_px) < 1.5 and disparity > _MIN_DISPARITY_PX and sigma_px < 1:
            found[i, 0] = disparity + slope_x * (pixels[i, 0] - x) + slope_y * (pixels[i, 1] - y)
            found[i, 1], found[i, 2] = slope_x, slope_y
            found[i, 3] = math.sqrt(_BEST_SIGMA_PX / math.hypot(_BEST_SIGMA_PX, sigma_px))
    return found


@kernel
def _normalised_template(image: Array, x: int, y: int, out: Array) -> None:
    total = squares = 0.0
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = value = image[y + row - _HALF_HEIGHT, x + column - _HALF_WIDTH]
            total, squares = total + value, squares + value * value
    mean = total / out.size
    deviation = math.sqrt(max(squares / out.size - mean * mean, 0.01))
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = (out[row, column] - mean) / deviation


@kernel
def _best_disparity(template: Array, right: Array, variance: Array, x: int, y: int, scores: Array) -> int:
    """By normalised correlation; -1 if another place is nearly as good."""
    start, best = x - len(scores) + 1, 0
    scores[:] = 0
    for row in range(template.shape[0]):
        for column in range(template.shape[1]):
            line, weight = right[y + row - _HALF_HEIGHT, start + column - _HALF_WIDTH :], template[row, column]
            for at in range(len(scores)):
                scores[at] += weight * line[at]
    for at in range(len(scores)):
        scores[at] /= template.size * math.sqrt(max(variance[y, start + at], 0.25))
        best = at if scores[at] > scores[best] else best
    rival = 0.0
    for at in range(len(scores)):
        rival = max(rival, scores[at] * (abs(at - best) > 2))
    sure = scores[best] > _MIN_CORRELATION and 1.01 - scores[best] < _UNIQUENESS * (1.01 - rival)
    return len(scores) - 1 - best if sure else -1


@kernel
def _refined(
    template: Array, right: Array, x: int, y: int, whole_px: int, window: Array, gradient: Array
) -> tuple[float, ...]:
    """Gauss-Newton on a slanted plane of disparity, one coefficient at a time since the three barely interact."""
    disparity, slope_x, slope_y, sigma_px, count = float(whole_px), 0.0, 0.0, 9.0, template.size
    for _ in range(4):
        total = squares = mean_gradient = 0.0
        for at in range(count):
            v, u = at // (2 * _HALF_WIDTH + 1) - _HALF_HEIGHT, at % (2 * _HALF_WIDTH + 1) - _HALF_WIDTH
            there = min(max(x + u - disparity - slope_x * u - slope_y * v, 1.0), right.shape[1] - 2.001)
            line, column = right[y + v], int(there)
            step, share = line[column + 1] - line[column], there - column
            window[at] = line[column] + share * step
            gradient[0, at] = (
                step + (1 - share) * (line[column] - line[column - 1]) + share * (line[column + 2] - line[column + 1])
            ) / 2
            gradient[1, at], gradient[2, at] = u, v
            total, squares, mean_gradient = (
                total + window[at],
                squares + window[at] ** 2,
                mean_gradient + gradient[0, at] / count,
            )
        deviation = math.sqrt(max(squares / count - (total / count) ** 2, 0.01))
        gradient_d = gradient_u = gradient_v = hessian = hessian_u = hessian_v = misfit = 0.0
        for at in range(count):
            error = (window[at] - total / count) / deviation - template.flat[at]
            g, u, v = (gradient[0, at] - mean_gradient) / deviation, gradient[1, at], gradient[2, at]
            gradient_d, gradient_u, gradient_v, misfit = (
                gradient_d + g * error,
                gradient_u + g * u * error,
                gradient_v + g * v * error,
                misfit + error**2,
            )
            hessian, hessian_u, hessian_v = hessian + g * g, hessian_u + (g * u) ** 2, hessian_v + (g * v) ** 2
        ridge = 3 * hessian + 1e-9
        disparity += gradient_d / (hessian + 1e-9)
        slope_x, slope_y = slope_x + gradient_u / (hessian_u + ridge), slope_y + gradient_v / (hessian_v + ridge)
        sigma_px = math.sqrt(6 * misfit / count / (hessian + 1e-9))  # blur makes about six pixels share their noise
    return disparity, slope_x, slope_y, sigma_px
