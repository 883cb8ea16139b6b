"""The camera's own noise levels, learnt from residuals so that one configuration fits every sensor."""

from dataclasses import dataclass

import numpy as np

from spec_slam.frontend.image.depth import Planes
from spec_slam.geometry.poses import Array
from spec_slam.solvers.residuals import MEDIAN_CHI2, median

_MIN_SAMPLES = 20
_DEPTH_SCALE_ERROR = 0.005


@dataclass
class SensorNoise:
    pixel_sigma_px: float = 0.3
    """What the patch fit cannot see: errors of calibration, rolling shutter, and the map's own."""
    inverse_depth_sigma_per_m: float = 0.004
    """Triangulating sensors, active or passive, have a constant error in inverse depth."""
    depth_offset_per_m: float = 0.0
    """To be added to every inverse depth. The back end estimates it."""

    def set_depth_offset(self, offset_per_m: float) -> None:
        self.depth_offset_per_m = offset_per_m

    def depth_weights(self, planes: Planes, sigma_per_m: float | None) -> Array:
        sigma = np.hypot(sigma_per_m or self.inverse_depth_sigma_per_m, _DEPTH_SCALE_ERROR * planes.inverse_depth_per_m)
        return np.asarray(planes.support**2 / sigma)

    def learn(self, ray_chi2: Array, depth_chi2: Array) -> None:
        """Moves each noise level towards the value at which the median residual is as expected."""
        if len(ray_chi2) >= _MIN_SAMPLES:
            ratio = min(max(median(ray_chi2) / MEDIAN_CHI2[2], 0.25), 16)
            self.pixel_sigma_px = min(max(self.pixel_sigma_px * ratio**0.25, 0.04), 1.5)
        if len(depth_chi2) >= _MIN_SAMPLES:
            ratio = min(max(median(depth_chi2) / MEDIAN_CHI2[1], 0.25), 4)
            self.inverse_depth_sigma_per_m = min(max(self.inverse_depth_sigma_per_m * ratio**0.03, 0.002), 0.02)
