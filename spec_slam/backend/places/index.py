"""Place recognition without a vocabulary: descriptors are filed under each of their sixteen 16-bit words.

Two descriptors of one corner nearly always share a word, so a query compares with a tiny part of the map.
"""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.solvers.matching import hamming
from spec_slam.types.table import Table
from spec_slam.uncertainty.trust import recognition_weight

_WORDS = 16
_MAX_HAMMING = 44
_COMMON, _COMMON_SHARE = 12, 6 / (1 << 16)  # a word that more landmarks have says nothing about the place
_MIN_VOTES = 3
SAME_PLACE = 5  # keyframes


class PlaceIndex:
    def __init__(self, world: Map) -> None:
        self._map = world
        self._clear()

    def _clear(self) -> None:
        self._numbering = self._map.landmark_numbering
        self._heads = np.zeros((_WORDS, 1 << 16, 2), np.int32)
        """For each word, how many landmarks have it, and the newest of them."""
        self._chains = Table(np.dtype([("older", "i4", _WORDS)]))

    def best_keyframes(self, descriptors: Array, excluded: Array, count: int) -> list[int]:
        """Keyframes of different places that saw most of these descriptors, leaving out the `excluded` landmarks."""
        if self._numbering != self._map.landmark_numbering:
            self._clear()
        known = self._map.landmarks["descriptor"]
        new = self._chains.append(len(known) - len(self._chains))
        _file(known.view(np.uint16), new, self._heads, self._chains["older"])
        eligible = self._map.landmarks["alive"].copy()
        eligible[excluded] = False
        descriptors = np.ascontiguousarray(descriptors)
        common = _COMMON + _COMMON_SHARE * len(known)
        words = descriptors.view(np.uint16)
        nearest = _search(descriptors, words, known, eligible, self._heads, self._chains["older"], common)
        # A landmark that many features resemble is a plain edge or gradient, found in every room.
        landmarks, matches = np.unique(nearest[nearest >= 0], return_counts=True)
        rows = self._map.observations_of(landmarks[matches == 1])
        observations = self._map.observations
        votes = recognition_weight(self._map.landmarks["evidence"][observations["landmark"][rows]])
        tally = np.bincount(observations["keyframe"][rows], votes, 1)
        best: list[int] = []
        while len(best) < count and tally.max() >= _MIN_VOTES:
            best.append(int(tally.argmax()))
            same_place = self._map.covisible(best[-1])[0][:SAME_PLACE]
            tally[same_place[same_place < len(tally)]] = tally[best[-1]] = 0
        return best


@kernel
def _file(words: Array, rows: Array, heads: Array, older: Array) -> None:
    for row in rows:
        for table in range(_WORDS):
            head = heads[table, words[row, table]]
            head[0], head[1], older[row, table] = head[0] + 1, row, head[1]


@allocating_kernel
def _search(
    queries: Array, words: Array, known: Array, eligible: Array, heads: Array, older: Array, common: float
) -> Array:
    nearest = np.empty(len(queries), np.int64)
    # All are fetched first, since cache misses overlap only where no branch waits on them.
    counts, newest = np.empty(words.shape, np.int32), np.empty(words.shape, np.int32)
    for query in range(len(queries)):
        for table in range(_WORDS):
            counts[query, table], newest[query, table] = heads[table, words[query, table]]
    for query in range(len(queries)):
        nearest[query], best = -1, _MAX_HAMMING + 1
        for table in range(_WORDS):
            count, row = counts[query, table], newest[query, table]
            for _ in range(0 if count > common else count):
                distance = hamming(queries, query, known, row)
                if distance < best and eligible[row]:
                    nearest[query], best = row, distance
                row = older[row, table]
    return nearest
