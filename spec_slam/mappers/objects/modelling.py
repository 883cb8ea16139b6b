"""From a track to what the back end is told of it: a fitted prior, a cuboid, or nothing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, about_z, invert, make_pose, transform
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence, spread, trimmed_bounds
from spec_slam.mappers.objects.shape.fitting import Fit, Fitter, footprint_heading_rad
from spec_slam.mappers.objects.shape.surfaces import cuboid_mesh, shape_mesh
from spec_slam.mappers.objects.shape.terms import LOG_SIZE
from spec_slam.mappers.objects.tracks import Track
from spec_slam.mappers.objects.visibility_check import VisibilityCheck, confirmations, is_gone
from spec_slam.types.objects import SIGHTING, ObjectReport, Shape

_LEAST_EXPLAINED, _MOST_BLOCKED, _MOST_SIZE_CHI2 = 0.55, 0.25, 16.0
_LEAST_CONFIDENCE, _MISS, _PRIOR_MISSES = 0.5, 0.5, 1.5
_MISSED_WITH_A_SHAPE = 0.3  # a shape that fits is evidence too, and the detector often misses what is partly hidden
_SUNK = 0.35  # of its height, from its centre
_UNKNOWN_SCALE = 9.0  # the variance of its logarithm
# No factor is surer than this: of the tilt, the heading, and the position as a share of the size.
_TILT_RAD, _HEADING_RAD, _POSITION = 0.2, 0.1, 0.05


def withdrawal(object_id: int) -> ObjectReport:
    return ObjectReport(object_id, np.zeros(0, np.uint8), np.zeros(0, SIGHTING))


def model(
    track: Track,
    prior: Prior | None,
    poses: Mapping[int, Array],
    is_metric: bool,
    checks: Mapping[int, VisibilityCheck],
) -> ObjectReport:
    evidence, prior = track.evidence(poses), track.prior or prior
    if prior and not is_metric:
        prior = replace(prior, log_size_covariance=prior.log_size_covariance + _UNKNOWN_SCALE)
    fit = Fitter(prior, evidence).fit() if prior else _cuboid(track, poses)
    if fit.blocked > _MOST_BLOCKED or not (track.prior or _is_plausible(fit, prior, evidence)):
        return withdrawal(track.id)
    # An outline that was made from a box would add the clutter around the object.
    trusted = evidence if not track.prior and all(seen.is_masked for seen in track.sightings) else None
    mesh = shape_mesh(prior, fit, trusted) if prior else cuboid_mesh(fit.size_m)
    points_m = mesh.vertices_m if prior else (np.indices((4, 4, 4)).reshape(3, -1).T / 3 - 0.5) * fit.size_m
    matches, misses = confirmations(track.category, transform(fit.T_map_object, points_m), checks, poses)
    matches = min(matches, 2 * track.votes[track.category])  # in a crowd of chairs, any place matches some
    against = _MISS * misses * (_MISSED_WITH_A_SHAPE if prior else 1) + _PRIOR_MISSES
    score = np.mean([seen.score for seen in track.sightings])
    confidence = float(
        score * matches / (matches + against) * np.sqrt((1 if track.prior else fit.explained) * (1 - fit.blocked))
    )
    if confidence < _LEAST_CONFIDENCE or is_gone(track.category, transform(fit.T_map_object, points_m), checks, poses):
        return withdrawal(track.id)
    shape = Shape(track.category, confidence, fit.size_m, prior.symmetry if prior else 2, mesh.vertices_m, mesh.faces)
    return ObjectReport(track.id, np.frombuffer(shape.to_bytes(), np.uint8), _measurements(track, fit, prior, poses))


def _is_plausible(fit: Fit, prior: Prior | None, evidence: Evidence) -> bool:
    """It explains its points, is of a usual size, and is not sunk into the floor."""
    if fit.explained < _LEAST_EXPLAINED or prior is None:
        return fit.explained >= _LEAST_EXPLAINED
    is_sunk = len(evidence.supports_m) and fit.state[2] - _SUNK * fit.size_m[2] < evidence.supports_m.min()
    oddness = fit.state[LOG_SIZE] - prior.log_size_m
    return not is_sunk and oddness @ np.linalg.solve(prior.log_size_covariance, oddness) < _MOST_SIZE_CHI2


def _cuboid(track: Track, poses: Mapping[int, Array]) -> Fit:
    """Around the points that a second view bears out."""
    clouds = [transform(poses[seen.snapshot_id], seen.points) for seen in track.sightings]
    points_m = np.vstack(clouds)
    reach_m = 0.1 * np.median([spread(cloud) for cloud in clouds])
    near = np.array([KDTree(cloud).query(points_m)[0] < reach_m for cloud in clouds])
    kept = near.sum(0) - 1 >= max(1, len(clouds) // 4)
    points_m = points_m[kept] if kept.sum() > 3 else points_m
    heading_rad = footprint_heading_rad(points_m)
    low_m, high_m = trimmed_bounds(points_m @ about_z(heading_rad))
    size_m = np.maximum(high_m - low_m, 0.02 * (high_m - low_m).max() + 1e-4)
    return Fit(np.array([*about_z(heading_rad) @ (low_m + high_m) / 2, heading_rad, *np.log(size_m)]), kept.mean(), 0.0)


def _measurements(track: Track, fit: Fit, prior: Prior | None, poses: Mapping[int, Array]) -> Array:
    """Where each view alone puts the shape, moved so that together they put it where the joint fit did."""
    count = len(track.sightings)
    offsets = np.zeros((count, 4))
    variances = np.tile([_HEADING_RAD, *[_POSITION * fit.size_m.mean()] * 3], (count, 1)) ** 2
    if prior:
        alone = np.array(
            [Fitter(prior, Evidence.of([seen], poses)).offset_alone(fit.state) for seen in track.sightings]
        )
        offsets, variances = alone[:, 0], variances + alone[:, 1]
    offsets -= (offsets / variances).sum(0) / (1 / variances).sum(0)
    rows = np.zeros(count, SIGHTING)
    for row, seen, offset, variance in zip(rows, track.sightings, offsets, variances, strict=True):
        pose = poses[seen.snapshot_id]
        row["snapshot_id"], row["unit_m"] = seen.snapshot_id, np.linalg.norm(pose[:3, 0])
        T_camera_map = invert(make_pose(pose[:3, :3] / row["unit_m"], pose[:3, 3]))
        row["T_camera_object"] = T_camera_map @ fit.T_map_object @ make_pose(about_z(offset[0]), offset[1:])
        row["sigmas"] = [_TILT_RAD, _TILT_RAD, *np.sqrt(variance)]
    return rows
