"""Finds the reflectors of one storey, from its snapshots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.reflectors import glints, second_layer, verdict
from spec_slam.mappers.reflectors.openings import Opening, find_openings
from spec_slam.mappers.reflectors.second_layer import View
from spec_slam.mappers.reflectors.sills import sample_sill
from spec_slam.solvers.wall_plan import RANGE_M, WallPlan, WallScan
from spec_slam.types.messages import SEGMENT
from spec_slam.types.segments import UNDECIDED
from spec_slam.types.snapshot import Snapshot

_HEIGHT_M = 2.4
_LOOK_M, _BEHIND_M, _SAME_OPENING_M = 9.0, 0.3, 0.12


class Clues(NamedTuple):
    """What a snapshot tells about the room, in its own frame, so that it holds when the map moves."""

    walls: WallScan
    marks: Array
    spots: Array

    @classmethod
    def of(cls, snapshot: Snapshot, down: Array, camera_height_m: float) -> "Clues":
        view = View.of(snapshot)
        return cls(
            WallScan.of(
                snapshot.rays()[::2], view.inverse_depth_per_m[::2], snapshot.noise_per_m, down, camera_height_m
            ),
            view.marks(down, camera_height_m),
            glints.bright_spots(view.grey, snapshot.camera, down),
        )


class Station(NamedTuple):
    snapshot: Snapshot
    T_map_camera: Array
    floor_m: float
    clues: Clues


def find_reflectors(stations: Sequence[Station], steps_m: Array) -> Array:
    """Of SEGMENT. `steps_m` are the ends of each stretch that the camera has travelled."""
    plan = WallPlan([each.clues.walls for each in stations], [each.T_map_camera for each in stations])
    openings = [each for each in find_openings(plan) if _is_seen_through(each, plan, stations)]
    gathered = _gather(openings, plan, stations) if openings else []
    for opening, evidence in zip(openings, gathered, strict=True):
        along_m, share = opening.crossing(steps_m[:, 0], steps_m[:, 1] - steps_m[:, 0])
        evidence.driven_m = along_m[(share >= 0) & (share <= 1) & (along_m > 0) & (along_m < opening.length_m)]
    strong = [lamp for each in gathered if not len(each.driven_m) for lamp in glints.glinting_lamps(each.glints)]
    found: list[tuple[Array, float, int, float]] = []
    for opening, evidence in zip(openings, gathered, strict=True):
        evidence.folded, evidence.has_jambs = _folded(opening, plan, stations), opening.has_jambs
        evidence.glints["is_strong"] = np.isin(evidence.glints["lamp"], strong)
        floor_m = min(stations, key=lambda each: np.linalg.norm(each.T_map_camera[:2, 3] - opening.start_m)).floor_m
        for start_m, end_m, kind, confidence in verdict.stretches(evidence, opening.length_m):
            ends_m = opening.start_m + np.outer([start_m, end_m], opening.axes[0])
            found.append((np.column_stack([ends_m, [floor_m] * 2]), _HEIGHT_M, kind, confidence))
    return np.array(_distinct(found), SEGMENT)


def _lookers(opening: Opening, poses: Array) -> Array:
    offsets_m = (opening.start_m + opening.end_m) / 2 - poses[:, :2, 3]
    is_ahead = (offsets_m * poses[:, :2, 2]).sum(1) > 0
    return (offsets_m @ opening.axes[1] < -_BEHIND_M) & (np.linalg.norm(offsets_m, axis=1) < _LOOK_M) & is_ahead


def _is_seen_through(opening: Opening, plan: WallPlan, stations: Sequence[Station]) -> bool:
    """A gap in the plan may also be a piece of wall that was hidden, or gave no depth."""
    hits, passes = plan.votes(np.linspace(opening.start_m, opening.end_m, 9)[1:-1])
    return bool(
        (passes > hits).mean() > 0.4 and _lookers(opening, np.array([each.T_map_camera for each in stations])).any()
    )


def _gather(openings: list[Opening], plan: WallPlan, stations: Sequence[Station]) -> list[verdict.Evidence]:
    poses = np.array([each.T_map_camera for each in stations])
    marks = second_layer.confirmed([second_layer.placed(each.clues.marks, each.T_map_camera) for each in stations])
    hits, passes = plan.votes(marks["position_m"][:, :2])
    marks, lamps_m = marks[hits >= passes], glints.find_lamps([each.clues.spots for each in stations], list(poses))
    images = [second_layer.flipped(marks, opening, plan.points_m) for opening in openings]
    lamp_images_m = [glints.lamp_images(lamps_m, opening, plan.points_m) for opening in openings]
    samples: list[list[tuple[Array, Array, Array]]] = [[] for _ in openings]
    for (snapshot, pose, floor_m, clues), looks in zip(
        stations, np.transpose([_lookers(each, poses) for each in openings]), strict=True
    ):
        if looks.any():
            view = View.of(snapshot)
            seen = snapshot.camera, view.inverse_depth_per_m, pose
            for at in np.flatnonzero(looks):
                layer = second_layer.sample(view, pose, floor_m, openings[at], images[at])
                spots = glints.sample_glints(clues.spots, *seen, openings[at], lamp_images_m[at])
                samples[at].append((layer, spots, sample_sill(*seen, floor_m, openings[at])))
    joined = ([np.concatenate(kind, -1) for kind in zip(*each, strict=True)] for each in samples)
    return [verdict.Evidence(layer, spots, sill) for layer, spots, sill in joined]


def _folded(opening: Opening, plan: WallPlan, stations: Sequence[Station]) -> tuple[int, int]:
    behind_m = [np.zeros((0, 3))]
    for at in np.flatnonzero(_lookers(opening, np.array([each.T_map_camera for each in stations]))).tolist():
        points, pose = stations[at].clues.walls.points_m, stations[at].T_map_camera
        points_m = transform(pose, points[points[:, 2] < 1.4 * RANGE_M])
        along_m, _ = opening.crossing(pose[:3, 3], points_m - pose[:3, 3])
        is_behind = (points_m[:, :2] - opening.start_m) @ opening.axes[1] < -_BEHIND_M
        behind_m.append(points_m[is_behind & (along_m > 0) & (along_m < opening.length_m)])
    points_m = np.vstack(behind_m)
    hits, passes = plan.votes(points_m[:, :2])
    hits, passes = plan.votes(opening.flipped(points_m[hits > passes + 1])[:, :2])
    return int((hits > passes).sum()), int((passes > 2 * hits).sum())


def _distinct(found: list[tuple[Array, float, int, float]]) -> list[tuple[Array, float, int, float]]:
    """A front has two faces, and so most openings are found twice. The surer verdict stands."""
    kept: list[tuple[Array, float, int, float]] = []
    taken_m = np.zeros((0, 3))
    for each in sorted(found, key=lambda each: (-each[3], np.ptp(each[0], axis=0).sum())):
        if KDTree(taken_m).query(points_m := np.linspace(each[0][0], each[0][1], 30))[0].mean() > _SAME_OPENING_M:
            kept.append(each)
            taken_m = np.vstack([taken_m, points_m])
    return [each for each in kept if each[2] >= UNDECIDED]
