"""Notes on each frame for the report. They cost the network nothing, since they use only keyframes' masks."""

import cv2
import numpy as np

from spec_slam.frontend.result import State, TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.report.overlay import overlay
from spec_slam.types.frame import Frame
from spec_slam.types.messages import FrameNote
from spec_slam.types.snapshot import jpeg
from spec_slam.uncertainty.trust import is_glossy

_WIDTH_PX = 400
_PICTURE_SPACING, _MOST_LOSSES = 1.3, 24  # the former in keyframes so far, so that a long run has only a few more
_DARK, _BRIGHT, _BLANK = 16, 240, 1.5  # grey levels
_FAST_RAD, _GAP_PERIODS, _MOSTLY_GLARE = 0.1, 4, 0.5


class NoteTaker:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._glare_share = tracker, 0.0
        self._keyframes = self._pictured = self._losses = 0
        self._last, self._period_s = TrackResult(0, State.INITIALISING), np.inf

    def note(self, frame: Frame, result: TrackResult, latency_s: float) -> FrameNote:
        picture, scale = np.zeros(0, np.uint8), _WIDTH_PX / frame.camera.width
        if result.keyframe is not None:
            mask, self._keyframes = self._tracker.mask, self._keyframes + 1
            self._glare_share = float(is_glossy(mask.layers[..., 0]).mean())
            if self._keyframes > _PICTURE_SPACING * self._pictured + 1:
                self._pictured = self._keyframes
                picture = jpeg(overlay(cv2.resize(frame.image, None, fx=scale, fy=scale), mask, result))
        if result.state is State.LOST is not self._last.state and self._losses < _MOST_LOSSES:
            picture, self._losses = jpeg(cv2.resize(frame.image, None, fx=scale, fy=scale)), self._losses + 1
        trouble = "" if result.state is State.TRACKING else self._trouble(frame)
        if result.state is not State.DROPPED:
            self._last, self._period_s = result, abs(frame.stamp_ns - self._last.stamp_ns) * 1e-9
        state, inliers = result.state.value, len(result.pixels)
        return FrameNote(result.stamp_ns, state, inliers, self._glare_share, 1e3 * latency_s, picture, trouble)

    def _trouble(self, frame: Frame) -> str:
        """The likeliest reason why it was not tracked."""
        sample, step_s = frame.image[::8, ::8], abs(frame.stamp_ns - self._last.stamp_ns) * 1e-9
        signs = {
            "gap": self._last.state is State.TRACKING and step_s > _GAP_PERIODS * self._period_s,
            "dark": sample.mean() < _DARK,
            "bright": sample.mean() > _BRIGHT,
            "blank": cv2.absdiff(sample[1:], sample[:-1]).mean() < _BLANK,
            "no depth": frame.depth_m is not None and (frame.depth_m[::8, ::8] > 0).mean() < 0.05,
            "fast": np.linalg.norm(self._last.velocity[:3]) * step_s > _FAST_RAD,
            "glare": self._glare_share > _MOSTLY_GLARE,
            "no parallax": frame.depth_m is None and frame.right is None and not self._keyframes,
        }
        return next((name for name, is_shown in signs.items() if is_shown), "")
