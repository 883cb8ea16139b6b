"""Finds a frame's pose in the local map, trying the cheapest guess first."""

from collections.abc import Iterator

import numpy as np

from spec_slam.errors import InputError
from spec_slam.frontend import optical_flow
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.dynamic_filter import DynamicFilter
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.motion.motion_model import MotionModel
from spec_slam.frontend.motion.rolling_shutter import RollingShutter
from spec_slam.frontend.pose_estimate import PoseEstimate
from spec_slam.frontend.track_local_map import track_local_map
from spec_slam.geometry.poses import Array, separation, view_change_rad
from spec_slam.solvers.matching import locate
from spec_slam.solvers.residuals import median
from spec_slam.uncertainty.trust import slide_px2, trust

_PASSES = 2
_LONGEST_LEAP = 0.3  # of the range to what is in view
_SUPPORT_PER_SURPRISE, _MAX_REQUIRED_SUPPORT = 400.0, 50.0
_SMOOTH_PX = 1.0  # a guess this good needs no optical flow
_BREAK_NS, _FOUND_AFTER_BREAK = 600_000_000, 0.5
_UNSEEN_SCORE, _MIN_FLOW_SCORE = 0.3, 0.6


class PoseSearch:
    def __init__(self, motion: MotionModel, dynamic_filter: DynamicFilter, budget: int) -> None:
        """`budget` is the most landmarks to look for in a frame."""
        self._motion, self._dynamic_filter, self._budget = motion, dynamic_filter, budget
        self.shutter = RollingShutter()
        self._turn, self._is_smooth = 0, False

    def locate(self, prepared: PreparedFrame, local_map: LocalMap) -> PoseEstimate | None:
        if self._dynamic_filter.last is None or not len(local_map.landmarks):
            return None
        last, T_odom_last = self._dynamic_filter.last
        if prepared.camera != last.camera:
            raise InputError(f"the camera changed during the run, from {last.camera} to {prepared.camera}")
        best, steady, self._turn = None, self._motion.constant_velocity_guess(prepared.frame), self._turn + 1
        for T_odom_guess in self._guesses(prepared, local_map, steady, last, T_odom_last):
            estimate = self._refine(prepared, local_map, T_odom_guess)
            if estimate is not None and self._is_within_reach(prepared, estimate, steady):
                best = max(best, estimate, key=_score)
            # Without a velocity, the first guess may have locked onto an object that moves with the camera.
            if best is not None and best.is_strong and self._motion.has_velocity:
                break
        if best is None or not best.is_credible:
            self._is_smooth = False
            return None
        self._is_smooth = view_change_rad(steady, best.T_odom_camera) * prepared.camera.focal_px < _SMOOTH_PX
        # After a gap the camera may be anywhere, so most of the landmarks sought must be found.
        break_ns = max(_BREAK_NS, 3.5e9 * self._motion.period_s)
        unbroken = self._motion.is_coasting or 0 < prepared.frame.stamp_ns - last.frame.stamp_ns < break_ns
        return best if unbroken or best.inliers.sum() > _FOUND_AFTER_BREAK * len(best.tried) else None

    def _guesses(
        self, prepared: PreparedFrame, local_map: LocalMap, steady: Array, last: PreparedFrame, T_odom_last: Array
    ) -> Iterator[Array]:
        """Measured or steady motion, then a sudden turn, then descriptors, which need no prior at all."""
        if self._is_smooth:
            yield steady
        if (by_wheels := self._motion.by_wheels(prepared.frame)) is not None:
            yield by_wheels
        landmarks, points = local_map.landmarks, _worth_following(local_map)

        def followed(T_odom_guess: Array) -> Array:
            return optical_flow.follow(
                last.pyramid, T_odom_last, points, prepared.pyramid, T_odom_guess, prepared.camera
            )

        if (measured := self._motion.measured_guess(prepared.frame)) is not None:
            yield followed(measured)
        yield followed(steady)
        if not self._is_smooth:
            yield steady
        yield followed(T_odom_last @ optical_flow.turn_between(last.pyramid, prepared.pyramid, prepared.camera))
        features = prepared.features()
        if location := locate(features, landmarks["descriptor"], landmarks["position_m"]):
            yield location.T_world_camera
        # The last view's own corners are more than the map's, at every scale, and seen from the nearest place.
        corners, positions_m = last.ranged_corners()
        still = self._dynamic_filter.seem_static(prepared, corners["descriptor"], positions_m)
        if location := locate(features, corners["descriptor"][still], positions_m[still]):
            yield T_odom_last @ location.T_world_camera

    def _refine(self, prepared: PreparedFrame, local_map: LocalMap, T_odom_guess: Array) -> PoseEstimate | None:
        frame, best = prepared.frame, None
        by_wheels = None if self._motion.is_coasting else self._motion.by_wheels(frame)
        velocity = self._motion.velocity_to(frame, T_odom_guess)
        skew, skew_sigma = self.shutter.predict(velocity)
        prepared.set_skew(skew)
        for _ in range(_PASSES):
            prepared.set_velocity(velocity)
            estimate = track_local_map(
                prepared, local_map, T_odom_guess, skew_sigma, self._budget, self._turn, by_wheels
            )
            best = max(best, estimate, key=_score)
            if estimate is None or (estimate.is_settled and estimate.is_strong):
                break
            T_odom_guess = estimate.T_odom_camera
            prepared.set_skew(estimate.skew)
            velocity = self._motion.velocity_to(frame, T_odom_guess)
        return best

    def _is_within_reach(self, prepared: PreparedFrame, estimate: PoseEstimate, steady: Array) -> bool:
        """The further a pose is from the constant-velocity guess, the more support it needs."""
        surprise, view_range = separation(steady, estimate.T_odom_camera)[1], median(np.abs(estimate.points[:, 2]))
        if surprise > _LONGEST_LEAP * view_range + self._motion.unobserved_motion(prepared.frame)[1]:
            return False  # a repeating pattern can fit well at the wrong place
        surprise -= self._motion.prediction_margin_m(prepared.frame)
        needed = min(_SUPPORT_PER_SURPRISE * surprise / view_range, _MAX_REQUIRED_SUPPORT)
        return estimate.support > needed or not self._motion.can_predict(prepared.frame)


def _worth_following(local_map: LocalMap) -> Array:
    evidence = local_map.landmarks["evidence"][seen := np.flatnonzero(local_map.tracks["support"])]
    score = local_map.tracks["support"][seen] * trust(slide_px2(evidence))
    score[evidence["hits"] == 0] *= _UNSEEN_SCORE
    return local_map.landmarks["position_m"][seen[score > _MIN_FLOW_SCORE * score.sum() / (len(score) + 1)]]


def _score(estimate: PoseEstimate | None) -> float:
    return -1.0 if estimate is None else estimate.score
