"""Finds what is fixed in the image, such as the robot's body or text: it stays in its pixels while the camera turns."""

import logging

import cv2
import numpy as np
from scipy.spatial import KDTree

from spec_slam.errors import InputError
from spec_slam.frontend.image.features import cut_patches
from spec_slam.frontend.image.pyramid import Pyramid
from spec_slam.geometry.poses import Array

_log = logging.getLogger(__name__)

_LEAST_TURN_PX, _SAME_PATCH = 25.0, 0.95
_MARGIN_PX, _LEAST_NEIGHBOURS = 30.0, 3


class FixedPattern:
    def __init__(self, mask: Array | None) -> None:
        """`mask` is the user's, and true where the image is to be used."""
        self._mask = None if mask is None else cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_C, 3)
        self._views, self._has_told = list[tuple[Pyramid, Array]](), False
        self._reference: Pyramid | None = None

    def remember(self, pyramid: Pyramid, R_odom_camera: Array, focal_px: float) -> None:
        """Keeps two views whose optical axes differ. Any later one then differs from one of them."""
        axis = R_odom_camera[:, 2]
        turns_px = [focal_px * np.linalg.norm(axis - earlier) for _, earlier in self._views]
        if not self._views or turns_px[-1] > 2 * _LEAST_TURN_PX:
            self._views, turns_px = [*self._views[-1:], (pyramid, axis)], [*turns_px[-1:], 0.0]
        self._reference = self._views[int(np.argmax(turns_px))][0] if max(turns_px) > _LEAST_TURN_PX else None

    def usable(self, pyramid: Pyramid, corners: Array) -> Array:
        """Which corners are clear of it."""
        pixels, usable = corners["pixel"], np.ones(len(corners), bool)
        if self._mask is not None:
            usable = self._allowed_by_mask(pyramid, corners)
        if self._reference is None or self._reference.levels[0].shape != pyramid.levels[0].shape or not len(corners):
            return usable
        now, then = (
            cut_patches(each, corners)[:, 4:17:2, 4:17:2].reshape(len(corners), -1).astype(np.float32)
            for each in (pyramid, self._reference)
        )
        now, then = now - now.mean(1, keepdims=True), then - then.mean(1, keepdims=True)
        fixed = pixels[(now * then).sum(1) > _SAME_PATCH * np.sqrt((now**2).sum(1) * (then**2).sum(1)) + 1]
        # A lone one is chance, or the point that the camera circles.
        fixed = fixed[KDTree(fixed).query_ball_point(fixed, _MARGIN_PX, return_length=True) >= _LEAST_NEIGHBOURS]
        if len(fixed) > len(corners) / 20 and not self._has_told:
            self._has_told = True
            _log.info("part of the view moves with the camera, and is ignored")
        return usable & np.isinf(KDTree(fixed).query(pixels, distance_upper_bound=_MARGIN_PX / 2)[0])

    def _allowed_by_mask(self, pyramid: Pyramid, corners: Array) -> Array:
        """A corner's whole window must be clear."""
        assert self._mask is not None
        (height, width), (rows, columns) = pyramid.levels[0].shape, self._mask.shape
        if abs(width * rows / (height * columns) - 1) > 0.01:
            raise InputError(f"input.mask is {columns}x{rows}, and the images are {width}x{height}, another shape")
        x, y = ((corners["pixel"] + 0.5) * [columns / width, rows / height]).astype(int).T
        return self._mask[y, x] * width / columns > 6 * pyramid.scales[corners["level"], 0]
