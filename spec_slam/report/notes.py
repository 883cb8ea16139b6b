"""Notes on each frame for the report. They cost the network nothing, since they use only keyframes' masks."""

import cv2
import numpy as np

from spec_slam.frontend.result import TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.report.overlay import overlay
from spec_slam.types.frame import Frame
from spec_slam.types.messages import FrameNote
from spec_slam.types.snapshot import jpeg
from spec_slam.uncertainty.trust import is_glossy

_WIDTH_PX = 400
_PICTURE_SPACING = 1.3  # in keyframes so far, so that a long run has only a few more


class NoteTaker:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._glare_share = tracker, 0.0
        self._keyframes = self._pictured = 0

    def note(self, frame: Frame, result: TrackResult, latency_s: float) -> FrameNote:
        picture = np.zeros(0, np.uint8)
        if result.keyframe is not None:
            mask, self._keyframes = self._tracker.mask, self._keyframes + 1
            self._glare_share = float(is_glossy(mask.layers[..., 0]).mean())
            if self._keyframes > _PICTURE_SPACING * self._pictured + 1:
                self._pictured, scale = self._keyframes, _WIDTH_PX / frame.camera.width
                picture = jpeg(overlay(cv2.resize(frame.image, None, fx=scale, fy=scale), mask, result))
        state, inliers = result.state.value, len(result.pixels)
        return FrameNote(result.stamp_ns, state, inliers, self._glare_share, 1e3 * latency_s, picture)
