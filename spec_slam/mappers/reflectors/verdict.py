"""Weighs what was seen in an opening: door, glass, mirror, or undecided."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np
from scipy.special import ndtr

from spec_slam.geometry.poses import Array
from spec_slam.mappers.reflectors.glints import GLINT, glinting_lamps
from spec_slam.mappers.reflectors.second_layer import OFFSETS_M, SAMPLE
from spec_slam.mappers.reflectors.sills import SILL
from spec_slam.photometric.reflectance import fresnel
from spec_slam.types.segments import GLASS, MIRROR, UNDECIDED

DOOR = -1
_PIECE_M, _WIDEST_PANE_M, _ROBOT_M = 1.0, 2.5, 0.3
_GLASS_REFLECTANCE, _MIRROR_REFLECTANCE, _IMAGE_NOISE = 0.04, 0.7, 0.002
_NARROW_SIGHT_COSINE = np.cos(0.15)  # from further aside, other things hide a mark and its depth's error shows
# A match is 1 for a perfect image of the marks. Real ones are partly hidden, and chance gives a door a little.
_LEAST_GLASS_MATCH, _LEAST_MIRROR_MATCH = 0.15, 0.3
_SURE, _LIKELY = 2.5, 1.5  # deviations
_LEAST_MISSES, _LEAST_SILL, _SILL_SHARE = 4, 10, 0.6
_LEAST_FOLDED, _MOST_CONTRADICTED = 20, 0.1


@dataclass
class Evidence:
    """For one opening, or a piece of it."""

    marks: Array = field(default_factory=lambda: np.zeros((len(OFFSETS_M), 0), SAMPLE))
    glints: Array = field(default_factory=lambda: np.zeros(0, GLINT))
    sill: Array = field(default_factory=lambda: np.zeros(0, SILL))
    driven_m: Array = field(default_factory=lambda: np.zeros(0))
    """Where along it the camera has passed through."""
    folded: tuple[int, int] = (0, 0)
    """Of the walls seen through it, flipped back: how many points land on walls, and how many in free space."""
    has_jambs: bool = True

    def between(self, start_m: float, end_m: float) -> "Evidence":
        def inside(along_m: Array, margin_m: float = 0.0) -> Array:
            return (along_m >= start_m - margin_m) & (along_m < end_m + margin_m)

        glints, sill = (each[inside(each["along_m"])] for each in (self.glints, self.sill))
        marks = self.marks[:, inside(self.marks["along_m"][0])]
        return replace(
            self, marks=marks, glints=glints, sill=sill, driven_m=self.driven_m[inside(self.driven_m, _ROBOT_M)]
        )


def stretches(evidence: Evidence, length_m: float) -> Iterator[tuple[float, float, int, float]]:
    """Start, end, kind and confidence. A piece goes with what is around it unless it is clearly different.

    So a sliding door's glass and its gap are told apart, though no post stands between them.
    """
    whole, ends_m = _judged(evidence), np.linspace(0, length_m, max(1, int(length_m / _PIECE_M)) + 1)
    pieces = []
    for start_m, end_m in pairwise(ends_m):
        own = _judged(part := evidence.between(start_m, end_m))
        is_vast = length_m > _WIDEST_PANE_M and (
            whole[0] == GLASS or (whole[0] == DOOR and evidence.has_jambs and not len(evidence.driven_m))
        )
        around = _judged(evidence.between(start_m - _PIECE_M / 2, end_m + _PIECE_M / 2)) if is_vast else whole
        is_clear = len(part.driven_m) or (own[0] != UNDECIDED and own[1] > 0.99 and (own[0] > 0) != (around[0] > 0))
        pieces.append((float(start_m), float(end_m), *(own if is_clear else around)))
    if DOOR not in (kinds := [piece[2] for piece in pieces]) and MIRROR in kinds:  # its ends show less, but mirror too
        pieces = [(start_m, end_m, *pieces[kinds.index(MIRROR)][2:]) for start_m, end_m, *_ in pieces]
    for kind, group in groupby(pieces, lambda piece: piece[2]):
        run = list(group)
        yield run[0][0], run[-1][1], kind, min(piece[3] for piece in run)


def _judged(evidence: Evidence) -> tuple[int, float]:
    if len(evidence.driven_m):
        return DOOR, 1.0
    marks, (on_walls, in_the_open) = evidence.marks, evidence.folded
    once = np.array([fresnel(cosine, _GLASS_REFLECTANCE, 0.0) for cosine in np.linspace(0, 1, 33)])
    share = np.interp(marks["cosine"], np.linspace(0, 1, 33), 2 * once / (1 + once))  # a pane has two faces
    as_glass = _beyond(_LEAST_GLASS_MATCH, marks, share * (marks["sight_cosine"] > _NARROW_SIGHT_COSINE))
    as_mirror = _beyond(_LEAST_MIRROR_MATCH, marks, np.array(_MIRROR_REFLECTANCE))
    has_sill = len(evidence.sill) >= _LEAST_SILL and evidence.sill["raised"].mean() > _SILL_SHARE
    glints = len(glinting_lamps(evidence.glints)) > 0 and as_glass > -_SURE
    if max(as_glass, as_mirror) > _SURE or glints or has_sill:
        folds = as_mirror > _SURE or (
            on_walls > _LEAST_FOLDED and in_the_open <= _MOST_CONTRADICTED * on_walls and glints
        )
        return MIRROR if folds else GLASS, max(float(ndtr(max(as_glass, as_mirror))), 0.95 * glints, 0.9)
    strong = evidence.glints["found"][evidence.glints["is_strong"]]
    lacks_glints = len(strong) >= _LEAST_MISSES * (1 + strong.sum())
    is_junction = not evidence.has_jambs and as_mirror < -_SURE
    if as_glass < -_LIKELY or ((lacks_glints or is_junction) and max(as_glass, as_mirror) < _LIKELY):
        return DOOR, max(float(ndtr(-as_glass)), 0.9)
    return UNDECIDED, 0.0


def _beyond(least: float, marks: Array, share: Array) -> float:
    """By how many deviations the best plane's match exceeds `least`, if that share of each mark is reflected."""
    expected, clutter = share * marks["expected"], marks["clutter"] ** 2 + _IMAGE_NOISE**2
    telling = (expected**2 / (expected**2 + clutter)).mean(0)
    agreement = 2 * expected * marks["seen"] / (expected**2 + marks["seen"] ** 2 + clutter)
    information = float(telling @ telling) + 1e-9
    return float(((agreement @ telling).max() / information - least) * np.sqrt(information) * (information > 30))
