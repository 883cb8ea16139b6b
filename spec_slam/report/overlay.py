"""A picture of what the tracker trusts."""

import cv2
import numpy as np

from spec_slam.frontend.result import TrackResult
from spec_slam.geometry.poses import Array
from spec_slam.uncertainty.network import Mask
from spec_slam.uncertainty.trust import trust_rgb

_GLARE_RGB = (255, 0, 200)


def overlay(image: Array, mask: Mask, result: TrackResult) -> Array:
    """The image in grey, tinted where the network expects glare, with a dot on each tracked landmark."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    share = mask.image(grey.shape[::-1]) * np.float32(0.7 / 255)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    picture = cv2.blendLinear(picture, np.full_like(picture, _GLARE_RGB), 1 - share, share)
    radius_px = max(2, image.shape[1] // 240)
    pixels = result.pixels * (grey.shape[1] / mask.width)
    for pixel, rgb in zip(pixels.round().astype(int).tolist(), trust_rgb(result.trust).tolist(), strict=True):
        cv2.circle(picture, pixel, radius_px, rgb, -1)
    return picture
