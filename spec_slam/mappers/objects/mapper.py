"""The object mapper: examines the snapshots, and reports the objects that several of them show."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from spec_slam.config import ObjectsConfig
from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.modelling import model, withdrawal
from spec_slam.mappers.objects.outline import outline_of
from spec_slam.mappers.objects.prior import load_priors
from spec_slam.mappers.objects.sets import regrouped
from spec_slam.mappers.objects.sighting import Detection, Readings, sight
from spec_slam.mappers.objects.tracks import Track, associate
from spec_slam.mappers.objects.visibility_check import VisibilityCheck, is_gone
from spec_slam.mappers.objects.visual_hull import hull_points
from spec_slam.types.objects import Examination, ObjectReport, PlacedObject
from spec_slam.types.snapshot_cache import SnapshotCache

PERSON = "person"
_LEAST_POINTS, _LEAST_LANDMARKS, _LEAST_SIGHTINGS = 10, 5, 2
_REFIT_RATIO, _READ_SHARE = 1.5, 0.08
_PERSON_STRIDE_PX = 4


class ObjectMapper:
    def __init__(self, config: ObjectsConfig, cache: SnapshotCache) -> None:
        self._priors, self._cache = load_priors(config.priors), cache
        self._widths_m = {name: float(np.exp(prior.log_size_m[:2].max())) for name, prior in self._priors.items()}
        self._tracks: list[Track] = []
        self._checks: dict[int, VisibilityCheck] = {}
        self._absorbed: list[int] = []

    def glance(self, key: int, detections: Sequence[Detection]) -> None:
        """Offline, all snapshots come here first, so that later views help to range what gives no depth."""
        self._checks[key] = VisibilityCheck.of(Readings(self._cache.snapshots[key]), detections)

    def examine(self, key: int, detections: Sequence[Detection]) -> Examination:
        poses, readings = self._poses(), Readings(self._cache.snapshots[key])
        fresh, people = [], [np.zeros((0, 3))]
        for detection in detections:
            outline = outline_of(detection, detections, readings)
            read = outline.inside & (readings.inverse_depth_per_m > 0)
            if detection.category == PERSON:
                step = 1 if readings.is_sparse else _PERSON_STRIDE_PX**2 + 1
                people.append((readings.rays[read] / readings.inverse_depth_per_m[read, None])[::step])
            elif (
                detection.mask is not None
                and not readings.is_sparse
                and read.sum() < _READ_SHARE * outline.inside.sum()
            ):
                rays = readings.rays[outline.inside]
                others = [(check, np.linalg.inv(poses[other]) @ poses[key]) for other, check in self._checks.items()]
                found, depths_m = hull_points(detection.category, rays, others)
                if len(found) >= _LEAST_POINTS:
                    fresh.append(sight(key, detection, outline, readings, rays[found] * depths_m[:, None]))
            elif _has_depth(outline.inside, readings):
                fresh.append(sight(key, detection, outline, readings))
        self._checks[key] = VisibilityCheck.of(readings, detections)
        self._absorbed += associate(self._tracks, fresh, poses, self._widths_m if self._cache.is_metric else {})
        self._cache.examined.add(key)
        return Examination(key, np.vstack(people).astype(np.float32))

    def find_sets(self) -> None:
        """Once, when all snapshots have been examined."""
        if self._cache.is_metric:
            poses, chairs = self._poses(), [track for track in self._tracks if track.category == "chair"]
            others = [track for track in self._tracks if track.category != "chair"]
            self._tracks = others + regrouped(chairs, self._priors["chair"], poses)

    def departures(self, known: Sequence[PlacedObject]) -> list[ObjectReport]:
        """Withdraws those of the map's objects that have been taken away."""
        poses = self._poses()
        return [
            withdrawal(each.key)
            for each in known
            if is_gone(each.shape.category, each.mesh().vertices_m, self._checks, poses)
        ]

    def reports(self, final: bool = False) -> Iterator[ObjectReport]:
        """On each object that has been seen a good deal more since its last fit; if `final`, any more at all."""
        while self._absorbed:
            yield withdrawal(self._absorbed.pop())
        poses = self._poses()
        for track in list(self._tracks):
            total = track.votes.total()
            if len(track.sightings) >= _LEAST_SIGHTINGS and total > track.fitted_at * (1 if final else _REFIT_RATIO):
                track.fitted_at = total
                yield model(track, self._priors.get(track.category), poses, self._cache.is_metric, self._checks)

    def _poses(self) -> dict[int, Array]:
        """With each snapshot's unit in them. Sightings in snapshots that have left the map are forgotten."""
        cache = self._cache
        self._checks = {key: each for key, each in self._checks.items() if key in cache.poses}
        for track in self._tracks:
            track.sightings = [seen for seen in track.sightings if seen.snapshot_id in cache.poses]
        self._tracks = [track for track in self._tracks if track.sightings]
        return {key: pose * [*[cache.units_m.get(key, 1.0)] * 3, 1] for key, pose in cache.poses.items()}


def _has_depth(inside: Array, readings: Readings) -> bool:
    """Readings along its rim alone may be the background's."""
    if readings.is_sparse:
        return bool(np.count_nonzero(readings.inverse_depth_per_m[inside]) >= _LEAST_LANDMARKS)
    core = cv2.erode(inside.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return bool(np.count_nonzero(readings.inverse_depth_per_m[core]) >= _LEAST_POINTS)
