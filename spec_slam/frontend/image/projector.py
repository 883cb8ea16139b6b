"""An infrared projector's dots move with the camera. Stereo needs them, and tracking must not see them."""

import logging

import cv2
import numpy as np

from spec_slam.geometry.poses import Array

_log = logging.getLogger(__name__)

_CHECK_EVERY = 60  # frames
_DOT_SHARE, _CONTRAST = 1 / 110, 12  # of the image's width; grey levels
_LEAST_SHARE, _EXCESS = 0.02, 5  # of the pixels; times as many as are dark


class ProjectorFilter:
    def __init__(self) -> None:
        self._count, self._has_dots = 0, False

    def apply(self, image: Array) -> Array:
        """A scene has about as many dark specks as bright ones. A projector adds only bright ones."""
        if image.ndim > 2:
            return image
        side_px = max(5, round(_DOT_SHARE * image.shape[1]) | 1)
        window = np.ones((side_px, side_px), np.uint8)
        if not self._has_dots and self._count % _CHECK_EVERY == 0:
            excess = image.astype(np.int16) - cv2.medianBlur(image, side_px)
            self._has_dots = (excess > _CONTRAST).mean() > max(_LEAST_SHARE, _EXCESS * (excess < -_CONTRAST).mean())
            if self._has_dots:
                _log.info("the image has a projector's dots, which are left out of tracking")
        self._count += 1
        return cv2.morphologyEx(image, cv2.MORPH_OPEN, window) if self._has_dots else image
