"""Finds a frame's pose in the local map, trying the cheapest guess first."""

from collections.abc import Iterator

import numpy as np

from spec_slam.errors import InputError
from spec_slam.frontend import optical_flow as flow
from spec_slam.frontend.image.depth import DepthReader
from spec_slam.frontend.image.prepared_frame import View
from spec_slam.frontend.landmarks.dynamic_filter import Movers
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.motion_model import Motion
from spec_slam.frontend.pose_estimate import Fix
from spec_slam.frontend.rolling_shutter import Shutter
from spec_slam.frontend.track_local_map import look
from spec_slam.geometry.poses import Array, from_twist, separation
from spec_slam.solvers.matching import locate
from spec_slam.solvers.residuals import median
from spec_slam.uncertainty.trust import slide_px2, trust

_LOOKS = 2
_LONGEST_LEAP = 0.3  # of the range to what is in view
_SUPPORT_PER_SURPRISE, _BEYOND_DOUBT = 400.0, 50.0
_SMOOTH_PX, _NEAR = 1.0, 1.5  # a guess this good for things this near needs no optical flow
_BREAK_NS, _FOUND_AFTER_BREAK = 600_000_000, 0.5
_UNSEEN_MERIT, _MERIT_TO_FOLLOW = 0.3, 0.6


class Locator:
    def __init__(self, motion: Motion, movers: Movers, budget: int) -> None:
        """`budget` is the most landmarks to look for in a frame."""
        self._motion, self._movers, self._budget, self.shutter = motion, movers, budget, Shutter()
        self._last: tuple[View, Array] | None = None
        self._turn, self._is_smooth = 0, False

    def remember(self, view: View) -> None:
        """The last view whose pose vision gave, to follow optical flow from."""
        self._last = view, self._motion.T_odom_camera
        self._movers.remember(*self._last)

    def locate(self, view: View, local_map: LocalMap) -> Fix | None:
        if self._last is None or not len(local_map.landmarks):
            return None
        last, T_odom_last = self._last
        if view.camera != last.camera:
            raise InputError(f"the camera changed during the run, from {last.camera} to {view.camera}")
        best, steady, self._turn = None, self._motion.steady_guess(view.frame), self._turn + 1
        for T_odom_guess in self._guesses(view, local_map, steady, last, T_odom_last):
            fix = self._refine(view, local_map, T_odom_guess)
            if fix is not None and self._is_within_reach(view, fix, steady):
                best = max(best, fix, key=_merit)
            # With no idea of the motion, what is near the first guess may only be what moves with the camera.
            if best is not None and best.is_strong and self._motion.has_velocity:
                break
        if best is None or not best.is_credible:
            self._is_smooth = False
            return None
        turn_rad, shift = separation(steady, best.T_odom_camera)
        self._is_smooth = (turn_rad + shift / _NEAR) * view.camera.focal_px < _SMOOTH_PX
        # After a while the camera may be anywhere, and one familiar poster does not show that it is here.
        unbroken = self._motion.is_coasting or 0 < view.frame.stamp_ns - last.frame.stamp_ns < _BREAK_NS
        return best if unbroken or best.inliers.sum() > _FOUND_AFTER_BREAK * len(best.tried) else None

    def _guesses(
        self, view: View, local_map: LocalMap, steady: Array, last: View, T_odom_last: Array
    ) -> Iterator[Array]:
        """Measured or steady motion, then a sudden turn, then descriptors, which need no prior at all."""
        if self._is_smooth:
            yield steady
        landmarks, points = local_map.landmarks, _worth_following(local_map)

        def followed(T_odom_guess: Array) -> Array:
            return flow.follow(last.pyramid, T_odom_last, points, view.pyramid, T_odom_guess, view.camera)

        if (measured := self._motion.measured_guess(view.frame)) is not None:
            yield followed(measured)
        yield followed(steady)
        if not self._is_smooth:
            yield steady
        yield followed(T_odom_last @ flow.turn_between(last.pyramid, view.pyramid, view.camera))
        features = view.features()
        if location := locate(features, landmarks["descriptor"], landmarks["position_m"]):
            yield location.T_world_camera
        # The last view's own corners are more than the map's, at every scale, and seen from the nearest place.
        corners, positions_m = last.ranged_corners()
        still = self._movers.seem_still(view, corners["descriptor"], positions_m)
        if location := locate(features, corners["descriptor"][still], positions_m[still]):
            yield T_odom_last @ location.T_world_camera

    def _refine(self, view: View, local_map: LocalMap, T_odom_guess: Array) -> Fix | None:
        frame, best = view.frame, None
        velocity = self._motion.velocity_to(frame, T_odom_guess)
        view.skew, skew_doubt = self.shutter.predict(velocity)
        for _ in range(_LOOKS):
            if isinstance(view.depth, DepthReader) and frame.depth_stamp_ns and frame.depth_stamp_ns != frame.stamp_ns:
                view.depth.T_depth_camera = from_twist(velocity * (frame.stamp_ns - frame.depth_stamp_ns) * 1e-9)
            fix = look(view, local_map, T_odom_guess, skew_doubt, self._budget, self._turn)
            best = max(best, fix, key=_merit)
            if fix is None or (fix.is_settled and fix.is_strong):
                break
            T_odom_guess, view.skew = fix.T_odom_camera, fix.skew
            velocity = self._motion.velocity_to(frame, T_odom_guess)
        return best

    def _is_within_reach(self, view: View, fix: Fix, steady: Array) -> bool:
        """The further a pose lies from where steady motion leads, the more must confirm it."""
        surprise, view_range = separation(steady, fix.T_odom_camera)[1], median(np.abs(fix.points[:, 2]))
        if surprise > _LONGEST_LEAP * view_range + self._motion.blind_reach(view.frame)[1]:
            return False  # however well it fits: a pattern can repeat
        surprise -= self._motion.leeway_m(view.frame)
        needed = min(_SUPPORT_PER_SURPRISE * surprise / view_range, _BEYOND_DOUBT)
        return fix.support > needed or not self._motion.can_predict(view.frame)


def _worth_following(local_map: LocalMap) -> Array:
    evidence = local_map.landmarks["evidence"][seen := np.flatnonzero(local_map.tracks["support"])]
    merit = local_map.tracks["support"][seen] * trust(slide_px2(evidence))
    merit[evidence["hits"] == 0] *= _UNSEEN_MERIT
    return local_map.landmarks["position_m"][seen[merit > _MERIT_TO_FOLLOW * merit.sum() / (len(merit) + 1)]]


def _merit(fix: Fix | None) -> float:
    return -1.0 if fix is None else fix.merit
