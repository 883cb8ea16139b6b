"""Objects in the map. Each is a variable, tied by a factor to every keyframe that saw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, about_z, invert, make_pose, scaled, transform
from spec_slam.types.objects import Examination, ObjectReport, PlacedObject, Shape
from spec_slam.types.snapshot import content_id

_SMALL = 1_000_000
_PERSON_REACH = 0.04  # of the range
_INSIDE, _SAME_PLACE, _SAME_SIZE = 1.0, 0.2, 1.5


@dataclass
class Variable:
    """One object, with those that turned out to be the same."""

    id: int
    shape: Shape
    keyframes: Array
    T_camera_object: Array
    sigmas: Array
    duplicates: list[int]
    T_map_object: Array

    def measurements(self, poses: Array) -> Array:
        """T_camera_object of each factor, turned by a symmetry of the shape to lie nearest the estimate."""
        relative = np.linalg.inv(poses[self.keyframes] @ self.T_camera_object) @ self.T_map_object
        turns_rad, fold = np.arctan2(relative[:, 1, 0], relative[:, 0, 0]), self.shape.symmetry / (2 * np.pi)
        turns_rad = np.round(turns_rad * fold) / fold if fold else turns_rad
        return self.T_camera_object @ np.array([make_pose(about_z(turn_rad), 0) for turn_rad in turns_rad])

    def settle(self, poses: Array) -> None:
        """The best pose for these keyframes' poses, but for its tilt, which the first factor gives."""
        offsets = invert(self.T_map_object) @ poses[self.keyframes] @ self.measurements(poses)
        errors = np.column_stack([np.arctan2(offsets[:, 1, 0], offsets[:, 0, 0]), offsets[:, :3, 3]])
        weights = self.sigmas[:, 2:] ** -2.0
        turn_rad, *shift_m = (errors * weights).sum(0) / weights.sum(0)
        self.T_map_object = self.T_map_object @ make_pose(about_z(turn_rad), shift_m)


def note_object(world: Map, report: ObjectReport) -> None:
    """Sightings whose snapshots have left the map meanwhile are dropped."""
    numbers = _numbers(world)
    number = numbers.get(report.id) or 1 + max((each for each in numbers.values() if each < _SMALL), default=0)
    _forget(world, [report.id])
    _, ours, theirs = np.intersect1d(world.snapshots["id"], report.sightings["snapshot_id"], return_indices=True)
    if len(ours):
        shape, seen = report.shape.tobytes(), report.sightings[theirs]
        world.shapes[content_id(shape)] = shape
        world.objects.append(1, id=report.id, shape_id=content_id(shape), number=number)
        world.sightings.append(
            len(ours),
            object_id=report.id,
            keyframe_id=world.snapshots["keyframe_id"][ours],
            T_keyframe_object=world.snapshots["T_keyframe_camera"][ours]
            @ scaled(seen["T_camera_object"], 1 / seen["unit_m"]),
            sigmas=seen["sigmas"],
            unit_m=seen["unit_m"],
        )


def note_examination(world: Map, examination: Examination) -> None:
    """Landmarks on people leave the map, and so the tracker too."""
    for row in np.flatnonzero(world.snapshots["id"] == examination.snapshot_id):
        world.snapshots["examined"][row] = True
        (host,) = world.keyframe_rows(world.snapshots["keyframe_id"][row : row + 1])
        if len(examination.people) and not world.frozen:
            unit_m, T_map_keyframe = world.keyframes["scale"][host], world.keyframes["T_map_camera"][host]
            landmarks = world.landmarks_seen_by(world.covisible(host)[0])
            points = transform(invert(T_map_keyframe), world.landmarks["position_m"][landmarks]) / unit_m
            people = KDTree(transform(world.snapshots["T_keyframe_camera"][row], examination.people))
            world.remove_landmarks(landmarks[people.query(points)[0] < _PERSON_REACH * np.linalg.norm(points, axis=1)])


def variables(world: Map, submap: int) -> list[Variable]:
    """Duplicates are merged afresh each time, so a loop merges them and undoing it parts them again."""
    kept, poses = list[Variable](), world.keyframes["T_map_camera"]
    found = sorted(_unmerged(world, submap), key=lambda each: -each.shape.confidence * len(each.keyframes))
    centres_m, reaches_m = np.zeros((len(found), 3)), np.zeros(len(found))
    for each in found:
        near = (
            np.linalg.norm(centres_m[: len(kept)] - each.T_map_object[:3, 3], axis=1)
            < reaches_m[: len(kept)] + each.shape.size_m.max()
        )
        if (twin := next((kept[at] for at in np.flatnonzero(near) if _are_one(kept[at], each)), None)) is None:
            centres_m[len(kept)], reaches_m[len(kept)] = each.T_map_object[:3, 3], each.shape.size_m.max()
            kept.append(each)
            continue
        twin.duplicates.append(each.id)
        # Its own fit has another centre and size, so its factors say only where the keyframes stand to the pair.
        twin.keyframes, twin.sigmas = np.append(twin.keyframes, each.keyframes), np.vstack([twin.sigmas, each.sigmas])
        T_own_twin = invert(each.T_map_object) @ twin.T_map_object
        twin.T_camera_object = np.vstack([twin.T_camera_object, each.measurements(poses) @ T_own_twin])
    return kept


def placed_objects(world: Map) -> list[PlacedObject]:
    """Of those that turned out to be the same, the first found gives its number."""
    numbers, found = _numbers(world), variables(world, world.main_submap())
    return [
        PlacedObject(min(numbers[key] for key in (each.id, *each.duplicates)), each.shape, each.T_map_object, each.id)
        for each in found
    ]


def drop_duplicates(world: Map) -> None:
    for each in placed_objects(world):
        world.objects["number"][world.objects["id"] == each.key] = each.id
    _forget(world, [each for variable in variables(world, world.main_submap()) for each in variable.duplicates])


def _numbers(world: Map) -> dict[int, int]:
    """By id. An object from a map of format 2 has none, and keeps the long id that its user knows."""
    return {
        key: number or key
        for key, number in zip(world.objects["id"].tolist(), world.objects["number"].tolist(), strict=True)
    }


def _unmerged(world: Map, submap: int) -> Iterator[Variable]:
    keyframes, sightings = world.keyframes, world.sightings
    hosts = world.keyframe_rows(sightings["keyframe_id"])
    for object_id, shape_id in zip(world.objects["id"].tolist(), world.objects["shape_id"].tolist(), strict=True):
        rows = np.flatnonzero((sightings["object_id"] == object_id) & (keyframes["submap"][hosts] == submap))
        if len(rows):
            units_m, shape = keyframes["scale"][hosts[rows]], _shape(world.shapes[shape_id])
            scale_factor = np.mean(units_m / sightings["unit_m"][rows])
            measured = scaled(sightings["T_keyframe_object"][rows], units_m)
            shape = replace(shape, size_m=scale_factor * shape.size_m, vertices_m=scale_factor * shape.vertices_m)
            start = keyframes["T_map_camera"][hosts[rows[0]]] @ measured[0]
            variable = Variable(object_id, shape, hosts[rows], measured, sightings["sigmas"][rows], [], start)
            variable.settle(keyframes["T_map_camera"])
            yield variable


_shape = lru_cache(4096)(Shape.from_bytes)


def _are_one(a: Variable, b: Variable) -> bool:
    """One's centre is inside the other; or, if they are of two categories, they fill the same space."""
    offsets = [
        np.abs(invert(one.T_map_object) @ other.T_map_object)[:3, 3] / one.shape.size_m
        for one, other in ((a, b), (b, a))
    ]
    if a.shape.category == b.shape.category:
        return bool(min(offset.max() for offset in offsets) < _INSIDE / 2)
    scale_factor = np.sort(a.shape.size_m) / np.sort(b.shape.size_m)
    return bool(np.max(offsets) < _SAME_PLACE and np.maximum(scale_factor, 1 / scale_factor).max() < _SAME_SIZE)


def _forget(world: Map, ids: list[int]) -> None:
    world.objects.keep(~np.isin(world.objects["id"], ids))
    world.sightings.keep(~np.isin(world.sightings["object_id"], ids))
    world.shapes = {key: world.shapes[key] for key in world.objects["shape_id"].tolist()}
