"""The transforms of `/tf` and `/tf_static`, from a bag or live, with tf2's semantics.

Each frame has one parent at a time. A lookup follows both frames up to their nearest common ancestor, and interpolates
the moving links between them. Unlike tf2 it can extrapolate a little, so that a pose need not wait.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Collection
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from spec_slam.geometry.poses import Array, from_quaternion, from_twist, invert, to_twist
from spec_slam.io.bags.ros_messages import stamp_of

_KEPT_NS = 10_000_000_000
_RESTART_NS = 1_000_000_000


class Link(NamedTuple):
    stamp_ns: int
    parent: str
    numbers: tuple[float, ...]
    """Position and quaternion. Most links are never looked up, so they become matrices only then."""

    def pose(self) -> Array:
        return from_quaternion(self.numbers[:3], self.numbers[3:])


class TimeCache:
    """The last ten seconds of one moving link."""

    def __init__(self) -> None:
        self.links, self._lock = deque[Link](), Lock()

    def add(self, link: Link) -> None:
        with self._lock:
            links = self.links
            if links and link.stamp_ns < links[-1].stamp_ns - _RESTART_NS:  # a recording has started again
                links.clear()
            at = self._place(link.stamp_ns)
            if at == len(links) or links[at].stamp_ns != link.stamp_ns:
                links.insert(at, link)
            while links[0].stamp_ns < links[-1].stamp_ns - _KEPT_NS:
                links.popleft()

    def parent(self, stamp_ns: int | None) -> str:
        with self._lock:
            return self.links[-1 if stamp_ns is None else max(self._place(stamp_ns + 1) - 1, 0)].parent

    def pose(self, stamp_ns: int | None, margin_ns: int = 0, longest_gap_ns: int = _KEPT_NS) -> Array | None:
        """The latest, if no time is given. None if the time is more than `margin_ns` outside what is known."""
        with self._lock:
            if not self.links:
                return None
            after = len(self.links) - 1 if stamp_ns is None else min(max(self._place(stamp_ns), 1), len(self.links) - 1)
            start, end = self.links[max(after - 1, 0)], self.links[after]
        if stamp_ns is None or stamp_ns == end.stamp_ns:
            return end.pose()
        if max(start.stamp_ns - stamp_ns, stamp_ns - end.stamp_ns) > margin_ns:
            return None
        if end.stamp_ns - start.stamp_ns > longest_gap_ns:
            return None
        if start is end or start.parent != end.parent:
            return (start if stamp_ns < end.stamp_ns else end).pose()
        first, share = start.pose(), (stamp_ns - start.stamp_ns) / (end.stamp_ns - start.stamp_ns)
        return first @ from_twist(share * to_twist(invert(first) @ end.pose()))

    def _place(self, stamp_ns: int) -> int:
        if not self.links or stamp_ns > self.links[-1].stamp_ns:
            return len(self.links)
        return bisect_left(self.links, stamp_ns, key=lambda link: link.stamp_ns)


class TransformBuffer:
    def __init__(self) -> None:
        self._links: dict[str, tuple[str, Array] | TimeCache] = {}
        """By child frame: a fixed parent with T_parent_child, or a history."""

    def add_static(self, message: Any) -> None:
        for child, link in _links_of(message):
            self._links[child] = link.parent, link.pose()

    def add(self, message: Any) -> None:
        for child, link in _links_of(message):
            cache = self._links.get(child)
            cache = cache if isinstance(cache, TimeCache) else TimeCache()
            cache.add(link)
            self._links[child] = cache

    def ancestors(self, frame: str, stamp_ns: int | None = None, below: Collection[str] = ()) -> list[str]:
        """The frame, its parent and so on, up to the root or to the last one under any of `below`."""
        chain = [frame.lstrip("/")]
        while link := self._links.get(chain[-1]):
            parent = link.parent(stamp_ns) if isinstance(link, TimeCache) else link[0]
            if parent in chain or parent in below:  # a faulty tree may have a cycle
                break
            chain.append(parent)
        return chain

    def between(self, a: str, b: str, stamp_ns: int | None = None, margin_ns: int = 0) -> Array | None:
        """T_a_b at that time, or by the latest of each link. None if it is not known."""
        if (sides := self._paths(a, b, stamp_ns)) is None:
            return None
        poses = [np.eye(4), np.eye(4)]
        for side, frames in enumerate(sides):
            for link in map(self._links.__getitem__, frames):
                pose = link.pose(stamp_ns, margin_ns) if isinstance(link, TimeCache) else link[1]
                if pose is None:
                    return None
                poses[side] = pose @ poses[side]
        return invert(poses[0]) @ poses[1]

    def fixed(self, a: str, b: str) -> Array | None:
        """T_a_b, if only static links lie between the two."""
        sides = self._paths(a, b, None)
        moves = sides is None or any(isinstance(self._links[frame], TimeCache) for frames in sides for frame in frames)
        return None if moves else self.between(a, b)

    def _paths(self, a: str, b: str, stamp_ns: int | None) -> tuple[list[str], list[str]] | None:
        """Each frame's way up to their common ancestor."""
        from_a, from_b = self.ancestors(a, stamp_ns), self.ancestors(b, stamp_ns)
        common = next((frame for frame in from_a if frame in from_b), None)
        return None if common is None else (from_a[: from_a.index(common)], from_b[: from_b.index(common)])


def numbers_of(position: Any, orientation: Any) -> tuple[float, ...] | None:
    """None if they describe no pose."""
    numbers = position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w
    return numbers if all(map(math.isfinite, numbers)) and math.hypot(*numbers[3:]) > 1e-9 else None


def pose_of(position: Any, orientation: Any) -> Array | None:
    numbers = numbers_of(position, orientation)
    return None if numbers is None else Link(0, "", numbers).pose()


def _links_of(message: Any) -> list[tuple[str, Link]]:
    links = []
    for each in message.transforms:
        parent, child = each.header.frame_id.lstrip("/"), each.child_frame_id.lstrip("/")
        numbers = numbers_of(each.transform.translation, each.transform.rotation)
        if numbers and parent and child and parent != child:
            links.append((child, Link(stamp_of(each), parent, numbers)))
    return links
