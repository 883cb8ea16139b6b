"""Gives each image the depth that was taken nearest to it, however the two streams arrive."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from spec_slam.types.trajectory import SAME_INSTANT_NS

Item = TypeVar("Item")

_SILENT_NS, _LONGEST_OFFSET_NS = 2_000_000_000, 100_000_000
_MOST_WAITING, _CEASED = 120, 60


def depth_tolerance_ns(image_stamps_ns: Iterable[int]) -> int:
    """Half a period, as librealsense pairs. The tracker allows for the motion in between."""
    steps_ns = sorted(after - before for before, after in pairwise(image_stamps_ns) if after > before) or [0]
    return min(max(steps_ns[(len(steps_ns) - 1) // 2] // 2, SAME_INSTANT_NS), _LONGEST_OFFSET_NS)


class Stamped(NamedTuple, Generic[Item]):
    stamp_ns: int
    item: Item


class Pairer(Generic[Item]):
    def __init__(self, patience_ns: int, is_stereo: bool = False) -> None:
        """An image waits for its depth until images are `patience_ns` newer, and not at all once depth has ceased."""
        self._patience_ns, self._images_since_depth = patience_ns, 0
        self._is_stereo, self._stamps_ns = is_stereo, deque[int](maxlen=6)
        self._images: deque[Stamped[Item]] = deque()
        self._depths: deque[Stamped[Item]] = deque(maxlen=_MOST_WAITING)

    def add_image(self, stamp_ns: int, image: Item) -> None:
        self._images.append(Stamped(stamp_ns, image))
        self._stamps_ns.append(stamp_ns)
        self._images_since_depth += 1

    def add_depth(self, stamp_ns: int, depth: Item) -> None:
        if self._depths and self._depths[-1].stamp_ns == stamp_ns:  # a repeat would make the period seem zero
            self._depths.pop()
        self._depths.append(Stamped(stamp_ns, depth))
        self._images_since_depth = 0

    def pairs(self, ended: bool = False) -> Iterator[tuple[Stamped[Item], Stamped[Item] | None]]:
        while self._images and (ended or self._is_decided(self._images[0].stamp_ns)):
            image = self._images.popleft()
            gaps_ns = [abs(depth.stamp_ns - image.stamp_ns) for depth in self._depths]
            if min(gaps_ns, default=_SILENT_NS) > self._tolerance_ns():
                yield image, None
                continue
            nearest = gaps_ns.index(min(gaps_ns))
            depth = self._depths[nearest]
            for _ in range(nearest - 1):
                self._depths.popleft()
            yield image, depth

    def _tolerance_ns(self) -> int:
        return SAME_INSTANT_NS if self._is_stereo else depth_tolerance_ns(self._stamps_ns)

    def _is_decided(self, stamp_ns: int) -> bool:
        if len(self._images) > _MOST_WAITING or abs(self._images[-1].stamp_ns - stamp_ns) > self._patience_ns:
            return True
        lead_ns = self._depths[-1].stamp_ns - stamp_ns if self._depths else -_SILENT_NS
        # The next depth would be little or no nearer, and waiting for it would make the pose a frame late.
        period_ns = self._depths[-1].stamp_ns - self._depths[-2].stamp_ns if len(self._depths) > 1 else _SILENT_NS
        early_ns = min(2 * abs(period_ns) // 3, self._tolerance_ns())
        if len(self._stamps_ns) < 2 and abs(lead_ns) > SAME_INSTANT_NS:
            return False  # the frame rate is not yet known
        return -early_ns <= lead_ns < _SILENT_NS or self._images_since_depth > _CEASED
