"""Which sightings are of the same object."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence, spread
from spec_slam.mappers.objects.sighting import Sighting

_MOST_SIGHTINGS, _POINTS = 16, 150
_REACH = 0.06  # of the size
_LIKE, _ALIKE = 0.3, 0.55
_IDS = 1 << 52  # what a JSON number holds exactly


@dataclass(eq=False)
class Track:
    id: int
    sightings: list[Sighting] = field(default_factory=list)
    votes: Counter[str] = field(default_factory=Counter)
    """For each category, how many sightings there have been, the dropped ones included."""
    fitted_at: int = 0
    """That total, when it was last fitted."""
    prior: Prior | None = None
    """Its set's, if it is one of a set."""
    floors_m: Array = field(default_factory=lambda: np.zeros(0))
    """The heights on which others of its set stand."""

    def evidence(self, poses: Mapping[int, Array]) -> Evidence:
        evidence = Evidence.of(self.sightings, poses)
        beneath_m = self.floors_m[np.abs(self.floors_m - np.median(evidence.points_m[:, 2]) + 0.5) < 1]
        return replace(evidence, floor_m=float(np.median(beneath_m))) if len(beneath_m) else evidence

    @property
    def category(self) -> str:
        return self.votes.most_common(1)[0][0]

    @property
    def snapshot_ids(self) -> set[int]:
        return {seen.snapshot_id for seen in self.sightings}

    def may_be(self, other: "Track") -> bool:
        """Two that were seen together are two objects."""
        return other.category == self.category and not other.snapshot_ids & self.snapshot_ids

    def absorb(self, other: "Track", poses: Mapping[int, Array]) -> None:
        self.add(other.sightings, poses)
        self.votes += other.votes

    def add(self, sightings: list[Sighting], poses: Mapping[int, Array]) -> None:
        """Past a limit, the weaker of the two that were taken closest together goes."""
        self.sightings += sightings
        while len(self.sightings) > _MOST_SIGHTINGS:
            cameras_m = [poses[seen.snapshot_id][:3, 3] for seen in self.sightings]
            gaps_m, pairs = KDTree(cameras_m).query(cameras_m, 2)
            scores = [(seen.is_whole, seen.score) for seen in self.sightings]
            del self.sightings[min(pairs[gaps_m[:, 1].argmin()], key=scores.__getitem__)]


def associate(
    tracks: list[Track], fresh: list[Sighting], poses: Mapping[int, Array], widths_m: Mapping[str, float]
) -> list[int]:
    """Adds one snapshot's sightings to `tracks`, and gives the ids of tracks that turned out to be parts of others.

    `widths_m` has the usual width of some categories.
    """
    likenesses = [{track.id: _likeness(seen, track, poses, widths_m) for track in tracks} for seen in fresh]
    absorbed = []
    # The best matches are assigned first, since a track takes only one sighting from a snapshot.
    for at in sorted(range(len(fresh)), key=lambda at: -max(likenesses[at].values(), default=0)):
        seen, likeness = fresh[at], likenesses[at]
        free = [track for track in tracks if seen.snapshot_id not in track.snapshot_ids]
        matches = sorted((track for track in free if likeness[track.id] > _LIKE), key=lambda track: -likeness[track.id])
        if not matches:
            matches = [Track((seen.snapshot_id + at) % _IDS)]
            tracks += matches
        best, *others = matches
        for other in others:
            if likeness[other.id] > _ALIKE and best.may_be(other):
                best.absorb(other, poses)
                tracks.remove(other)
                absorbed.append(other.id)
        best.add([seen], poses)
        best.votes[seen.category] += 1
    return absorbed


def _likeness(seen: Sighting, track: Track, poses: Mapping[int, Array], widths_m: Mapping[str, float]) -> float:
    """From 0 to 1. A row of chairs must not become one, so the middle of a track bounds how far it reaches."""
    cloud, first = _cloud(seen, poses), track.sightings[0]
    gap_m = np.linalg.norm(cloud[0] - transform(poses[first.snapshot_id], first.points[0]))
    if gap_m > 3 * (spread(cloud) + spread(first.points)) + 1:
        return 0.0
    clouds = [_cloud(each, poses) for each in track.sightings]
    shares = _overlaps(cloud, np.vstack(clouds))
    if track.category != seen.category:
        return min(shares) - 0.25
    offset_m = np.median(cloud, axis=0) - np.median([np.median(each, axis=0) for each in clouds], axis=0)
    width_m = max(widths_m.get(seen.category, 0), np.median([spread(each[:, :2]) for each in (cloud, *clouds)]))
    nearness = 1 - float(np.linalg.norm(offset_m * [1, 1, 0.5])) / width_m
    return (max(shares) + 2 * nearness) / 3


def _cloud(seen: Sighting, poses: Mapping[int, Array]) -> Array:
    return transform(poses[seen.snapshot_id], seen.points[:_POINTS])


def _overlaps(a_m: Array, b_m: Array) -> tuple[float, float]:
    """The share of each that lies near the other."""
    if (a_m.min(0) > b_m.max(0)).any() or (b_m.min(0) > a_m.max(0)).any():
        return 0.0, 0.0
    size_m = min(spread(a_m), spread(b_m))
    reach_m = _REACH * size_m + size_m / np.sqrt(min(len(a_m), len(b_m))) / 2
    first, second = ((KDTree(one).query(other)[0] < reach_m).mean() for one, other in ((b_m, a_m), (a_m, b_m)))
    return first, second
