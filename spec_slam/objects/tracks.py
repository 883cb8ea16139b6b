"""Which sightings are of the same object."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from spec_slam.core.geometry import Array, transform
from spec_slam.objects.sighting import Sighting

_MOST_SIGHTINGS, _POINTS = 16, 150
_REACH = 0.06  # of the size
_LIKE, _ALIKE = 0.3, 0.55


@dataclass
class Track:
    id: int
    sightings: list[Sighting] = field(default_factory=list)
    votes: Counter[str] = field(default_factory=Counter)
    """For each category, how many sightings there have been, the dropped ones included."""
    fitted_at: int = 0
    """That total, when it was last fitted."""

    @property
    def category(self) -> str:
        return self.votes.most_common(1)[0][0]

    @property
    def snapshot_ids(self) -> set[int]:
        return {seen.snapshot_id for seen in self.sightings}

    def add(self, sightings: list[Sighting], poses: Mapping[int, Array]) -> None:
        """Past a limit, the weaker of the two that were taken closest together goes."""
        self.sightings += sightings
        while len(self.sightings) > _MOST_SIGHTINGS:
            cameras_m = [poses[seen.snapshot_id][:3, 3] for seen in self.sightings]
            gaps_m, pairs = KDTree(cameras_m).query(cameras_m, 2)
            merits = [(seen.is_whole, seen.score) for seen in self.sightings]
            del self.sightings[min(pairs[gaps_m[:, 1].argmin()], key=merits.__getitem__)]


def associate(
    tracks: list[Track], fresh: list[Sighting], poses: Mapping[int, Array], widths_m: Mapping[str, float]
) -> list[int]:
    """Adds one snapshot's sightings to `tracks`, and gives the ids of tracks that turned out to be parts of others.

    `widths_m` has the usual width of some categories.
    """
    absorbed = []
    likeness = {
        (at, track.id): _likeness(seen, track, poses, widths_m) for at, seen in enumerate(fresh) for track in tracks
    }
    for at in sorted(range(len(fresh)), key=lambda at: -max((likeness[at, track.id] for track in tracks), default=0)):
        seen = fresh[at]
        matches = [
            track
            for track in tracks
            if likeness.get((at, track.id), 0) > _LIKE and seen.snapshot_id not in track.snapshot_ids
        ]
        best, *others = sorted(matches, key=lambda track: -likeness[at, track.id]) or [
            Track((seen.snapshot_id + at) % (1 << 52))
        ]
        tracks += [] if matches else [best]
        for other in others:
            if (
                likeness[at, other.id] > _ALIKE
                and other.category == best.category
                and not other.snapshot_ids & best.snapshot_ids
            ):
                best.add(other.sightings, poses)
                best.votes += other.votes
                tracks[:] = [track for track in tracks if track is not other]
                absorbed.append(other.id)
        best.add([seen], poses)
        best.votes[seen.category] += 1
    return absorbed


def _likeness(seen: Sighting, track: Track, poses: Mapping[int, Array], widths_m: Mapping[str, float]) -> float:
    """From 0 to 1. A row of chairs must not become one, so the middle of a track bounds how far it reaches."""
    cloud, first = _cloud([seen], poses), track.sightings[0]
    if (
        np.linalg.norm(cloud[0] - transform(poses[first.snapshot_id], first.points[0]))
        > 3 * (_spread(cloud) + _spread(first.points)) + 1
    ):
        return 0.0
    clouds = [_cloud([each], poses) for each in track.sightings]
    shares = _overlaps(cloud, np.vstack(clouds))
    if track.category != seen.category:
        return min(shares) - 0.25
    offset_m = np.median(cloud, axis=0) - np.median([np.median(each, axis=0) for each in clouds], axis=0)
    width_m = max(widths_m.get(seen.category, 0), np.median([_spread(each[:, :2]) for each in (cloud, *clouds)]))
    nearness = 1 - float(np.linalg.norm(offset_m * [1, 1, 0.5])) / width_m
    return (max(shares) + 2 * nearness) / 3


def _spread(cloud: Array) -> float:
    """The diagonal of a box that is evenly filled."""
    return float(np.sqrt(12 * cloud.var(0).sum())) + 1e-6


def _cloud(sightings: list[Sighting], poses: Mapping[int, Array]) -> Array:
    return np.vstack([transform(poses[seen.snapshot_id], seen.points[:_POINTS]) for seen in sightings])


def _overlaps(a_m: Array, b_m: Array) -> tuple[float, float]:
    """The share of each that lies near the other."""
    if (a_m.min(0) > b_m.max(0)).any() or (b_m.min(0) > a_m.max(0)).any():
        return 0.0, 0.0
    spread = min(_spread(a_m), _spread(b_m))
    reach_m = _REACH * spread + spread / np.sqrt(min(len(a_m), len(b_m))) / 2
    first, second = ((KDTree(one).query(other)[0] < reach_m).mean() for one, other in ((b_m, a_m), (a_m, b_m)))
    return first, second
