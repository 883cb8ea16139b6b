"""Keyframes on their way to a back end that may be slow, unreachable or restarted.

The back end keeps saying which keyframe it has last. The one after that is sent, and sent again if it goes unheard.
"""

from collections import deque
from threading import Lock

_CAPACITY = 300
_RESEND_S, _SILENCE_S = 3.0, 0.75


class Outbox:
    def __init__(self) -> None:
        self._keyframes: deque[tuple[int, bytes]] = deque(maxlen=_CAPACITY)
        self._acknowledged, self._heard_s = -1, -float("inf")
        self._sent, self._sent_s = -1, 0.0
        self._lock = Lock()

    def add(self, keyframe_id: int, data: bytes) -> None:
        with self._lock:
            self._keyframes.append((keyframe_id, data))

    def acknowledge(self, keyframe_id: int, now_s: float) -> None:
        self._acknowledged, self._heard_s = keyframe_id, now_s

    def is_connected(self, now_s: float) -> bool:
        return now_s - self._heard_s < _SILENCE_S

    def backlog(self) -> list[tuple[int, bytes]]:
        with self._lock:
            keyframes = list(self._keyframes)
        ids = [keyframe_id for keyframe_id, _ in keyframes]
        return keyframes[ids.index(self._acknowledged) + 1 :] if self._acknowledged in ids else keyframes

    def due(self, now_s: float) -> bytes | None:
        backlog = self.backlog()
        with self._lock:
            if not (backlog and self.is_connected(now_s)) or (
                backlog[0][0] == self._sent and now_s - self._sent_s < _RESEND_S
            ):
                return None
            self._sent, self._sent_s = backlog[0][0], now_s
        return backlog[0][1]
