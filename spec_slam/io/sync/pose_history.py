"""Recent poses from another odometry, to be looked up at a frame's time."""

from bisect import bisect_left
from collections import deque

from spec_slam.geometry.poses import Array, from_twist, invert, to_twist

_LONGEST_GAP_NS, _LONGEST_EXTRAPOLATION_NS = 500_000_000, 150_000_000


class PoseHistory:
    def __init__(self) -> None:
        self._poses: deque[tuple[int, Array]] = deque(maxlen=500)
        self.child_frame = ""

    def add(self, stamp_ns: int, child_frame: str, pose: Array | None) -> None:
        if self._poses and stamp_ns <= self._poses[-1][0]:
            if stamp_ns > self._poses[-1][0] - _LONGEST_GAP_NS:
                return
            self._poses.clear()
        if pose is not None:
            self._poses.append((stamp_ns, pose))
            self.child_frame = child_frame

    def at(self, stamp_ns: int) -> Array | None:
        poses = list(self._poses)  # another thread may be adding
        if len(poses) < 2:
            return poses[0][1] if poses and poses[0][0] == stamp_ns else None
        after = min(max(bisect_left(poses, stamp_ns, key=lambda each: each[0]), 1), len(poses) - 1)
        (start_ns, start), (end_ns, end) = poses[after - 1], poses[after]
        if (
            end_ns - start_ns > _LONGEST_GAP_NS
            or max(start_ns - stamp_ns, stamp_ns - end_ns) > _LONGEST_EXTRAPOLATION_NS
        ):
            return None
        return start @ from_twist((stamp_ns - start_ns) / (end_ns - start_ns) * to_twist(invert(start) @ end))
