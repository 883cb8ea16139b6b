"""A frame, prepared for tracking: what is costly to derive from it is derived once, and only on demand."""

from functools import cached_property

import numpy as np

from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array
from spec_slam.core.messages import FEATURE, OBSERVATION
from spec_slam.core.trust import prior_slide_px2
from spec_slam.tracking import features
from spec_slam.tracking.depth import DepthReader
from spec_slam.tracking.noise import SensorNoise
from spec_slam.tracking.pyramid import Pyramid
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork

_CORNER_SIGMA_PX = 1.0  # of a detection, in its level's pixels


class View:
    def __init__(self, frame: Frame, network: UncertaintyNetwork | None, noise: SensorNoise, max_depth_m: float) -> None:
        self.frame, self.camera, self.noise = frame, frame.camera, noise
        self.pyramid = Pyramid(frame.image)
        self.depth = DepthReader(frame.depth_m, frame.camera, max_depth_m)
        self._network = network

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

    def observe(self, pixels: Array, covariance_px2: Array) -> Array:
        """Observations at these pixels, with the depth under them and the sensor's noise."""
        rays = self.camera.rays(pixels)
        planes = self.depth.planes(rays)
        floor_px2 = self.noise.pixel_sigma_px**2
        observations = np.zeros(len(pixels), OBSERVATION)
        observations["ray"] = rays
        observations["ray_covariance"] = (covariance_px2 + np.array([floor_px2, 0, floor_px2])) / self.camera.focal_px**2
        observations["inverse_depth_per_m"] = planes.inverse_depth_per_m
        observations["inverse_depth_weight_m"] = self.noise.depth_weights(planes)
        return observations
