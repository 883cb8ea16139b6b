"""A frame, prepared for tracking: what is costly to derive from it is derived once, and only on demand."""

from functools import cached_property

import numpy as np

from spec_slam.core.camera import points_at
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array, nudged
from spec_slam.core.messages import FEATURE, OBSERVATION
from spec_slam.core.trust import prior_slide_px2
from spec_slam.tracking import features
from spec_slam.tracking.depth import DepthReader
from spec_slam.tracking.noise import SensorNoise
from spec_slam.tracking.pyramid import Pyramid
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork

_CORNER_SIGMA_PX = 1.0  # of a detection, in its level's pixels
_NEGLIGIBLE_SKEW = 1e-4


class View:
    def __init__(
        self, frame: Frame, network: UncertaintyNetwork | None, noise: SensorNoise, max_depth_m: float
    ) -> None:
        self.frame, self.camera, self.noise = frame, frame.camera, noise
        self.pyramid = Pyramid(frame.image)
        self.depth = DepthReader(frame.depth_m, frame.camera, max_depth_m)
        self._network = network
        self.skew = np.zeros(6)
        """See tracking.shutter. Points and observations are as at the instant of the middle row."""

    @cached_property
    def mask(self) -> Mask:
        if self._network is None:
            return Mask.all_clear(self.camera.width, self.camera.height)
        return self._network.predict(self.frame.image, self.frame.depth_m)

    @cached_property
    def corners(self) -> Array:
        return features.detect(self.pyramid, self.mask)

    def features(self) -> Array:
        """The corners, as observations to match by descriptor."""
        pixels = self.corners["pixel"]
        view_dependence, depth_fault = self.mask.at(pixels)
        variance_px2 = _CORNER_SIGMA_PX**2 * 2.0 ** self.corners["level"] + prior_slide_px2(view_dependence)
        found = np.zeros(len(pixels), FEATURE)
        found["observation"] = self.observe(pixels, variance_px2[:, None] * [1, 0, 1])
        found["observation"]["inverse_depth_weight_m"] *= 0.5 * (np.maximum(view_dependence, depth_fault) < 0.5)
        found["descriptor"] = self.corners["descriptor"]
        return found

    def phase(self, pixels: Array) -> Array:
        """When each pixel was exposed, from -0.5 to 0.5 of the readout."""
        return pixels[:, 1] / self.camera.height - 0.5

    def project(self, points: Array) -> Array:
        pixels = self.camera.project(points)
        for _ in range(2 if np.abs(self.skew).max() > _NEGLIGIBLE_SKEW else 0):
            pixels = self.camera.project(nudged(points, self.skew, -self.phase(pixels)))
        return pixels

    def observe(self, pixels: Array, covariance_px2: Array, depth_m: Array | None = None) -> Array:
        """Observations at these pixels, with the depth under them and the sensor's noise.

        Undoing the skew takes a rough depth: `depth_m` if it is known, else the sensor's.
        """
        rays = self.camera.rays(pixels)
        planes = self.depth.planes(rays)
        if depth_m is None:
            depth_m = 1 / np.where(planes.support > 0, planes.inverse_depth_per_m, 1 / (self.depth.typical_m or 3.0))
        points = nudged(points_at(rays, depth_m), self.skew, self.phase(pixels))
        floor_px2 = self.noise.pixel_sigma_px**2
        observations = np.zeros(len(pixels), OBSERVATION)
        observations["ray"] = points[:, :2] / points[:, 2:]
        observations["ray_covariance"] = (
            covariance_px2 + np.array([floor_px2, 0, floor_px2])
        ) / self.camera.focal_px**2
        observations["inverse_depth_per_m"] = planes.inverse_depth_per_m * depth_m / points[:, 2]
        observations["inverse_depth_weight_m"] = self.noise.depth_weights(planes)
        return observations
