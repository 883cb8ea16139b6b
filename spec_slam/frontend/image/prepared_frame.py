"""A frame prepared for tracking. Costly results, such as corners and the mask, are computed on first use."""

import weakref
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from spec_slam.frontend.image import features
from spec_slam.frontend.image.depth import DepthReader, Planes
from spec_slam.frontend.image.fixed_pattern import FixedPattern
from spec_slam.frontend.image.pyramid import Pyramid, smooth_grey
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.image.stereo import StereoReader
from spec_slam.geometry.camera import at_unit_depth, points_at
from spec_slam.geometry.poses import Array, from_twist, retract_points, view_change_rad
from spec_slam.types.frame import Frame
from spec_slam.types.messages import FEATURE, OBSERVATION
from spec_slam.uncertainty.network import Earlier, Mask, UncertaintyNetwork
from spec_slam.uncertainty.trust import depth_is_sound, prior_slide_px2

_CORNER_SIGMA_PX = 1.0  # of a detection, in its level's pixels
_CARRIED_RAD, _MOST_CARRIED = 0.17, 2
_NEGLIGIBLE_SKEW = 1e-4
_ROUGH_DEPTH_M, _FARTHEST_PER_M = 3.0, 1e-3


class PreparedFrame:
    def __init__(
        self,
        frame: Frame,
        network: UncertaintyNetwork | None,
        noise: SensorNoise,
        max_depth_m: float,
        fixed: FixedPattern | None = None,
        image: Array | None = None,
    ) -> None:
        """`image` is tracked in place of the frame's own."""
        image = frame.image if image is None else image
        self.frame, self.camera, self.noise = frame, frame.camera, noise
        self.pyramid, self._fixed = Pyramid(image), fixed
        self.depth = (
            StereoReader(frame, self.pyramid.levels[0] if image is frame.image else smooth_grey(frame.image))
            if frame.right
            else DepthReader(frame.depth_m, frame.camera, max_depth_m)
        )
        self._network, self.is_masked = network, network is not None
        self.depth_offset_per_m = noise.depth_offset_per_m
        self._earlier: Earlier | None = None
        self._carried: Callable[[], Mask] | None = None
        self.skew = np.zeros(6)
        """See frontend.motion.rolling_shutter. Points and observations are as at the instant of the middle row."""

    def set_skew(self, skew: Array) -> None:
        self.skew = skew

    def compare_with(self, keyframe: Mask, T_keyframe_camera: Array, typical_depth: float) -> None:
        """With depth, the mask sees what has slid since then. Without, a keyframe just before can stand in for it."""
        self._earlier = keyframe.view and Earlier(keyframe.view, self.camera, T_keyframe_camera)
        is_near = view_change_rad(np.eye(4), T_keyframe_camera, typical_depth) < _CARRIED_RAD
        if is_near and keyframe.age < _MOST_CARRIED and self.frame.depth_m is None and not self.camera.fisheye:
            self._carried = partial(keyframe.carried, self.camera, T_keyframe_camera, typical_depth)

    def set_velocity(self, velocity: Array) -> None:
        """For depth that was not taken at the same instant as the image."""
        delay_ns = self.frame.stamp_ns - (self.frame.depth_stamp_ns or self.frame.stamp_ns)
        if delay_ns and isinstance(self.depth, DepthReader):
            self.depth.set_motion(from_twist(velocity * delay_ns * 1e-9))

    @cached_property
    def mask(self) -> Mask:
        if self._network is None:
            return Mask.all_clear(self.camera.width, self.camera.height)
        if self._carried:
            return self._carried()
        return self._network.predict(self.frame.image, self.frame.depth_m, self._earlier)

    def mask_finder(self) -> Callable[[], Mask | None]:
        """It keeps no image alive, since programs keep lists of results."""
        own, frame, network = weakref.ref(self), weakref.ref(self.frame), self._network

        def find() -> Mask | None:
            if prepared := own():
                return prepared.mask
            if (kept := frame()) is None:
                return None
            return network.predict(kept.image, kept.depth_m) if network else Mask.all_clear(*kept.image.shape[1::-1])

        return find

    @cached_property
    def corners(self) -> Array:
        corners = features.detect(self.pyramid, self.mask)
        corners = corners[self._fixed.usable(self.pyramid, corners)] if self._fixed else corners
        if not self.camera.fisheye:
            return corners
        seen_again = self.camera.project(at_unit_depth(self.camera.rays(corners["pixel"])))
        return corners[np.isfinite(seen_again[:, 0])]

    @cached_property
    def corner_planes(self) -> Planes:
        return self.depth.planes(self.camera.rays(self.corners["pixel"]), 2)

    def features(self) -> Array:
        """The corners, as observations to match by descriptor."""
        pixels = self.corners["pixel"]
        view_dependence, depth_fault = self.mask.at(pixels)
        variance_px2 = _CORNER_SIGMA_PX**2 * 2.0 ** self.corners["level"] + prior_slide_px2(view_dependence)
        found = np.zeros(len(pixels), FEATURE)
        found["observation"] = self.observe(pixels, variance_px2[:, None] * [1, 0, 1], planes=self.corner_planes)
        found["observation"]["inverse_depth_weight_m"] *= 0.5 * depth_is_sound(view_dependence, depth_fault)
        found["descriptor"] = self.corners["descriptor"]
        return found

    def ranged_corners(self) -> tuple[Array, Array]:
        """Those with a depth reading, and their positions."""
        ranged = self.corner_planes.support > 0
        rays = self.camera.rays(self.corners["pixel"][ranged])
        return self.corners[ranged], points_at(rays, 1 / self.corner_planes.inverse_depth_per_m[ranged])

    def phase(self, pixels: Array) -> Array:
        """When each pixel was exposed, from -0.5 to 0.5 of the readout."""
        return pixels[:, 1] / self.camera.height - 0.5

    def project(self, points: Array, skew: Array) -> Array:
        pixels = self.camera.project(points)
        for _ in range(2 if np.abs(skew).max() > _NEGLIGIBLE_SKEW else 0):
            pixels = self.camera.project(retract_points(points, skew, -self.phase(pixels)))
        return pixels

    def observe(
        self, pixels: Array, covariance_px2: Array, depth_m: Array | None = None, planes: Planes | None = None
    ) -> Array:
        """Observations at these pixels, with the depth under them and the sensor's noise.

        Undoing the skew takes a rough depth: `depth_m` if it is known, else the sensor's.
        """
        rays = self.camera.rays(pixels)
        planes = planes or self.depth.planes(rays)
        if depth_m is None:
            depth_m = 1 / np.where(planes.support > 0, planes.inverse_depth_per_m, 1 / _ROUGH_DEPTH_M)
        points = retract_points(points_at(rays, depth_m), self.skew, self.phase(pixels))
        covariance_px2 = covariance_px2 + self.noise.pixel_sigma_px**2 * np.array([1, 0, 1])
        observations = np.zeros(len(pixels), OBSERVATION)
        observations["ray"] = points[:, :2] / points[:, 2:]
        observations["ray_covariance"] = self.camera.ray_covariances(rays, covariance_px2)
        observations["inverse_depth_per_m"] = (
            np.maximum(planes.inverse_depth_per_m + self.depth_offset_per_m, _FARTHEST_PER_M)
            * (planes.support > 0)
            * depth_m
            / points[:, 2]
        )
        observations["inverse_depth_weight_m"] = self.noise.depth_weights(planes, self.depth.sigma_per_m)
        return observations
