"""Makes one map of two that were made apart."""

from collections.abc import Iterator

import numpy as np

from spec_slam.backend.graph.bundle_adjustment import adjust
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map import Map
from spec_slam.backend.places.loop_closure import close_loop
from spec_slam.backend.places.loop_detection import LoopDetector
from spec_slam.backend.places.placement import Placement
from spec_slam.backend.places.verification import Loop, Query
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array, invert, transform
from spec_slam.types.messages import FEATURE

_IDS = {"keyframes": ("id", "segment", "submap", "floor_id"), "landmarks": ("id",), "objects": ("id",)}
_ROWS = {
    "host": "keyframes",
    "keyframe": "keyframes",
    "first": "keyframes",
    "second": "keyframes",
    "landmark": "landmarks",
}
_CORNER_SIGMA_PX, _LOOP_EVERY = 1.5, 10  # keyframes


def merge(world: Map, other: Map) -> int:
    """Adds `other` to `world`, whose frame stays. Gives the number of places at which they were joined."""
    if world.pictures.keys() & other.pictures.keys():
        raise InputError("one of the maps was made by extending the other, so it has both already")
    first, own = len(world.keyframes), np.arange(len(other.landmarks)) + len(world.landmarks)
    main = first + int(np.flatnonzero(other.keyframes["submap"] == other.main_submap())[0])
    _append(world, other)
    smoother, joined = Smoother(world), list[int]()
    for loop in _loops(world, first, own):
        close_loop(world, smoother, loop)
        world.observations.sort("keyframe")
        adjust(world, world.covisible(row := loop.rows(world)[0])[0][:_LOOP_EVERY], True, (30.0, 4.0, 1.0))
        joined.append(row)
    if world.keyframes["submap"][main] != world.home:
        raise InputError(
            "the maps have no place in common that can be recognised; extend one until it overlaps the other"
        )
    smoother.solve_all(main)
    return len(joined)


def _append(world: Map, other: Map) -> None:
    offset = 1 + max(int(table["id"].max(initial=0)) for table in (world.keyframes, world.landmarks, world.objects))
    sizes = {name: len(table) for name, table in world.tables().items()}
    for name, table in other.tables().items():
        columns = dict(table.columns())
        for key, column in columns.items():
            if key in (*_IDS.get(name, ()), "keyframe_id", "object_id"):
                columns[key] = np.where(column < 0, column, column + offset)
            elif key == "number":
                columns[key] = column + (column > 0) * world.objects["number"].max(initial=0)
            elif key in _ROWS:
                columns[key] = column + sizes[_ROWS[key]]
        world.tables()[name].append(len(table), **columns)
    world.pictures |= other.pictures
    world.shapes |= other.shapes
    world.compact()


def _loops(world: Map, first: int, own: Array) -> Iterator[Loop]:
    detector, due = LoopDetector(world, Placement(world)), first
    for row in range(first, len(world.keyframes)):
        if row >= due and (query := _query(world, row)) and (loop := detector.detect(row, query, own)):
            due = row + _LOOP_EVERY
            yield loop


def _query(world: Map, row: int) -> Query | None:
    """A stored keyframe's landmarks stand in for the features that it had."""
    seen = world.observations_from(np.array([row]))
    landmarks, features = world.observations["landmark"][seen], np.zeros(len(seen), FEATURE)
    features["observation"], features["descriptor"] = (
        world.observations["measured"][seen],
        world.landmarks["descriptor"][landmarks],
    )
    features["observation"]["ray_covariance"][:, ::2] += (_CORNER_SIGMA_PX / world.keyframes["focal_px"][row]) ** 2
    features["observation"]["inverse_depth_weight_m"] /= 2
    depths = transform(invert(world.keyframes["T_map_camera"][row]), world.landmarks["position_m"][landmarks])[:, 2]
    return Query(features, float(np.median(depths)), bool(world.keyframes["ranged"][row])) if len(seen) else None
