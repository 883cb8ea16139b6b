"""Hands each frame the IMU readings that have come since the last, and says when there are none to match it."""

import logging
from collections import deque
from collections.abc import Sequence

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.imu import Imu

_log = logging.getLogger(__name__)

_SILENCE_S, _SAME_CLOCK_S = 1.0, 5.0
_LOOKAHEAD_S = 0.1  # in case the IMU's clock leads


class ImuFeed:
    def __init__(self) -> None:
        self._rows: deque[Sequence[float]] = deque(maxlen=5000)
        self._matched_s: float | None = None
        self._ever_matched = self._complained = False
        self._lead_s: float | None = None

    def add(self, row: Sequence[float]) -> None:
        self._rows.append(row)

    def take(self, stamp_ns: int) -> Array:
        now_s, rows = stamp_ns * 1e-9, np.array([self._rows.popleft() for _ in range(len(self._rows))]).reshape(-1, 7)
        if len(rows):
            self._lead_s = rows[-1, 0] - now_s
        rows = rows[np.abs(rows[:, 0] - now_s) < _SAME_CLOCK_S]
        self._ever_matched |= len(rows) > 0
        if len(rows) or self._matched_s is None:
            self._matched_s = now_s
        elif now_s - self._matched_s > _SILENCE_S and not self._complained:
            self._complained = True
            _log.warning("%s; going on by vision", self._cause())
        return rows

    def _cause(self) -> str:
        if self._ever_matched:
            return "the IMU's readings have ended"
        if self._lead_s is None:
            return "the IMU has no readings near the images' times, so its clock seems far off"
        return f"the IMU's clock is {self._lead_s:+.1f} s off the camera's"


class ImuUniter:
    """Joins separate gyroscope and accelerometer streams, at the gyroscope's times."""

    def __init__(self) -> None:
        self._rates: deque[tuple[float, Sequence[float]]] = deque(maxlen=200)
        self._force: tuple[float, Sequence[float]] | None = None

    def add_gyro(self, time_s: float, rate_rad_s: Sequence[float]) -> None:
        self._rates.append((time_s, rate_rad_s))

    def add_accel(self, time_s: float, force_m_s2: Sequence[float]) -> list[list[float]]:
        """Gives the rows that this reading completes."""
        before_s, before = self._force or (time_s, force_m_s2)
        self._force, rows = (time_s, force_m_s2), []
        while self._rates and not time_s < self._rates[0][0] < time_s + _SILENCE_S:
            at_s, rate = self._rates.popleft()
            share = min(max((at_s - before_s) / max(time_s - before_s, 1e-9), 0), 1)
            rows.append([at_s, *rate, *(a + share * (b - a) for a, b in zip(before, force_m_s2, strict=True))])
        return rows


class RecordedImu:
    """Deals out readings that were all read beforehand."""

    def __init__(self, samples: Array, T_camera_imu: Array) -> None:
        self._samples, self._T_camera_imu, self._feed, self._dealt = samples, T_camera_imu, ImuFeed(), 0

    def until(self, stamp_ns: int) -> Imu:
        first, self._dealt = self._dealt, int(np.searchsorted(self._samples[:, 0], stamp_ns * 1e-9 + _LOOKAHEAD_S))
        for row in self._samples[first : self._dealt]:
            self._feed.add(row)
        return Imu(self._feed.take(stamp_ns), self._T_camera_imu)
