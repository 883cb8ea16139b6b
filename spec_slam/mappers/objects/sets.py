"""Chairs come in sets. One shape then serves them all, completes each, and tells neighbours apart."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence
from spec_slam.mappers.objects.shape.fitting import Fit, Fitter
from spec_slam.mappers.objects.shape.terms import CODE, LOG_SIZE, misfit
from spec_slam.mappers.objects.sighting import Sighting
from spec_slam.mappers.objects.tracks import Track

_LEAST_IN_A_SET, _EXEMPLARS, _LEAST_SIGHTINGS = 3, 12, 2
_SIZE_SIGMA, _CODE_SIGMA, _NARROW = 0.004, 0.03, 0.2
_BULK = 8.0  # masks take in the gaps between legs, which favours bulky shapes; so a blocked ray costs more
_POINTS, _INSIDE, _MARGIN, _SAME_PLACE = 300, 0.6, 1.2, 0.8


def regrouped(tracks: Sequence[Track], prior: Prior, poses: Mapping[int, Array]) -> list[Track]:
    """Places the set's shape on each track, the best seen first, and gives it the sightings that lie in it.

    What a track leaves over is a neighbour that it had taken in, or another kind of chair.
    """
    seen_well = sorted(
        (each for each in tracks if len(each.sightings) >= _LEAST_SIGHTINGS), key=lambda each: -len(each.sightings)
    )
    if len(seen_well) < _LEAST_IN_A_SET:
        return list(tracks)
    views = [Evidence.of(_fullest(each.sightings), poses) for each in seen_well[:_EXEMPLARS]]
    fits = [Fitter(prior, each).fit() for each in views]
    shared, floors_m = _shared_prior(prior, fits, views), np.array([fit.state[2] - fit.size_m[2] / 2 for fit in fits])
    pool = {id(seen): seen for track in tracks for seen in track.sightings}
    seeds, members, places_m = [(track.id, track.sightings) for track in tracks], list[Track](), list[Array]()
    while seeds := [(number, own) for number, each in seeds if (own := [seen for seen in each if id(seen) in pool])]:
        number, own = seeds.pop(int(np.argmax([sum(len(seen.points) for seen in each) for _, each in seeds])))
        track = Track(number, own, prior=shared, floors_m=floors_m)
        fit = Fitter(shared, track.evidence(poses)).fit()
        inside = [pool.pop(key) for key, seen in list(pool.items()) if _share_inside(seen, fit, poses) > _INSIDE]
        seeds += [(number + len(pool) + 1, own)] * (0 < sum(id(seen) in pool for seen in own) < len(own))
        gaps_m = [np.linalg.norm(each - fit.T_map_object[:3, 3]) for each in places_m]
        if min(gaps_m, default=np.inf) < _SAME_PLACE * fit.size_m[:2].min():
            members[int(np.argmin(gaps_m))].add(inside, poses)
        elif inside:
            members.append(replace(track, sightings=[], votes=Counter({tracks[0].category: len(inside)})))
            members[-1].add(inside, poses)
            places_m.append(fit.T_map_object[:3, 3])
    return members + [each for each in tracks if all(id(seen) in pool for seen in each.sightings)]


def _fullest(sightings: list[Sighting]) -> list[Sighting]:
    """A track may have taken in a neighbour. A couple of its best views seldom have."""
    return sorted(sightings, key=lambda seen: (seen.is_whole, seen.score))[-2:]


def _shared_prior(prior: Prior, fits: Sequence[Fit], views: Sequence[Evidence]) -> Prior:
    """Taking two for one makes a fit too wide, so the footprint is that of the smaller ones.

    The code is that of the learnt shape that suits most views, since those decode whole.
    """
    sizes = np.array([fit.state[LOG_SIZE] for fit in fits])
    log_size_m = np.append(np.quantile(sizes[:, :2], _NARROW, axis=0), np.median(sizes[:, 2]))
    shared = replace(
        prior, log_size_m=log_size_m, log_size_covariance=_SIZE_SIGMA**2 * np.eye(3), code_sigma=_CODE_SIGMA
    )
    costs = np.zeros(len(codes := prior.typical_codes[1:]))
    for at in np.argsort(np.linalg.norm(sizes - log_size_m, axis=1))[: len(fits) // 2 + 1]:
        found = (
            misfit(prior, np.append(fits[at].state[: CODE.start], code), views[at], _POINTS, 1.0) for code in codes
        )
        costs += [_BULK * each.blocked - each.explained for each in found]
    return replace(shared, typical_codes=codes[None, costs.argmin()])


def _share_inside(seen: Sighting, fit: Fit, poses: Mapping[int, Array]) -> float:
    points_m = transform(invert(fit.T_map_object) @ poses[seen.snapshot_id], seen.points)
    return float((np.abs(points_m) < _MARGIN * fit.size_m / 2).all(1).mean())
