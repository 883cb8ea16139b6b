"""Whether a stereo pair is what its calibration says."""

import cv2
import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array

_FIRST_CHECKS, _CHECK_EVERY, _STRIKES = 6, 25, 3  # keyframes
_LEAST_MATCHES, _OFF_LINE_PX = 30, 1.5


class StereoCheck:
    def __init__(self) -> None:
        self._count, self._has_passed, self._strikes = 0, False, 0

    def is_due(self) -> bool:
        self._count += 1
        return (
            self._count <= _FIRST_CHECKS or self._count % _CHECK_EVERY == 0 or self._strikes > 0 or not self._has_passed
        )

    def check(self, left: Array, right: Array) -> None:
        """The images are rectified. Corners are followed from one to the other without assuming so."""
        step = max(1, left.shape[1] // 320)
        if (corners := cv2.goodFeaturesToTrack(left[::step, ::step], 150, 0.005, 6)) is None:
            return
        corners *= step
        there, found, _ = cv2.calcOpticalFlowPyrLK(left, right, corners, corners.copy(), maxLevel=4)
        back = cv2.calcOpticalFlowPyrLK(right, left, there, there.copy(), maxLevel=4)[0]
        flow_px = (there - corners)[(found > 0) & (np.linalg.norm(back - corners, axis=2) < 0.5)]
        if len(flow_px) < _LEAST_MATCHES:
            return
        off_line_px = float(np.quantile(np.abs(flow_px[:, 1]), 0.6)) * min(1, 640 / left.shape[1])
        if (flow_px[:, 0] > 1).mean() > 0.7 and not self._has_passed:
            raise InputError("the stereo pair's left and right images are swapped; exchange their topics or folders")
        self._strikes = self._strikes + 1 if off_line_px > _OFF_LINE_PX else 0
        self._has_passed |= not self._strikes
        if self._strikes >= _STRIKES:
            raise InputError(
                f"the stereo pair is {off_line_px:.1f} px out of line; its images were not taken at one instant, "
                "or its calibration is wrong"
            )
