"""A grey image at scales that shrink by the square root of two."""

import cv2
import numpy as np

from spec_slam.geometry.poses import Array

LEVELS = 5


def smooth_grey(image: Array) -> Array:
    """Slightly blurred, an image is well described by bilinear interpolation and does not alias into the next level."""
    return cv2.GaussianBlur(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3), 0)


class Pyramid:
    def __init__(self, image: Array) -> None:
        levels, (height, width) = [smooth_grey(image)], image.shape[:2]
        for level in range(1, LEVELS):
            size = round(width / 2 ** (level / 2)), round(height / 2 ** (level / 2))
            levels.append(cv2.GaussianBlur(cv2.resize(levels[-1], size), (3, 3), 0.55))
        self.levels = tuple(levels)
        self.scales = np.array([(width / level.shape[1], height / level.shape[0]) for level in levels])
        """Full-size pixels to each pixel of a level, in x and y."""

    def to_level(self, pixels: Array, level: int | Array) -> Array:
        return np.asarray((pixels + 0.5) / self.scales[level] - 0.5)

    def from_level(self, pixels: Array, level: int) -> Array:
        return np.asarray((pixels + 0.5) * self.scales[level] - 0.5)
