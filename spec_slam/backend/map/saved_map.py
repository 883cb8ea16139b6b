"""A saved map, for users' programs and for export."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.backend.map.map_file import read_map
from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map.segments import placed_segments
from spec_slam.backend.map.snapshots import snapshot_index
from spec_slam.geometry.camera import at_unit_depth
from spec_slam.geometry.poses import Array, invert, scaled, scaled_covariance, transform
from spec_slam.types.messages import PATCH_PX
from spec_slam.types.objects import PlacedObject
from spec_slam.types.snapshot import Snapshot
from spec_slam.types.survey import PosedPicture, PosedPictures
from spec_slam.uncertainty.trust import is_glossy, slide_px2, trust

_KEYFRAME = np.dtype([("id", "i8"), ("stamp_ns", "i8"), ("T_map_camera", "f8", (4, 4)), ("covariance", "f8", (6, 6))])
_LANDMARK = np.dtype([("id", "i8"), ("position_m", "f8", 3), ("trust", "f4")])
_EDGE = np.dtype([("first", "i8"), ("second", "i8"), ("T_first_second", "f8", (4, 4)), ("covariance", "f8", (6, 6))])
_WELL_RANGED, _INLIER_PX = 0.1, 3.0


@dataclass(frozen=True)
class SavedMap:
    """The main map. The tables are NumPy record arrays; an edge names its keyframes by their ids."""

    keyframes: Array
    landmarks: Array
    edges: Array
    reflectors: Array
    objects: list[PlacedObject]
    is_metric: bool


def open_map(path: str | Path) -> SavedMap:
    world = read_map(Path(path).expanduser())
    is_main, rows = world.keyframes["submap"] == world.main_submap(), _main_landmarks(world)
    landmarks = np.zeros(len(rows), _LANDMARK)
    landmarks["id"], landmarks["position_m"] = world.landmarks["id"][rows], world.landmarks["position_m"][rows]
    landmarks["trust"] = trust(slide_px2(world.landmarks["evidence"][rows]))
    edges = world.edges.take(np.flatnonzero(is_main[world.edges["first"]]), _EDGE)
    for edge in edges:
        unit = world.keyframes["scale"][edge["first"]]
        edge["T_first_second"], edge["covariance"] = (
            scaled(edge["T_first_second"], unit),
            scaled_covariance(edge["covariance"], unit),
        )
    edges["first"], edges["second"] = world.keyframes["id"][edges["first"]], world.keyframes["id"][edges["second"]]
    keyframes, reflectors = (
        world.keyframes.take(np.flatnonzero(is_main), _KEYFRAME),
        placed_segments(world, world.reflectors),
    )
    keyframes, landmarks, edges, reflectors = (
        each.view(np.recarray) for each in (keyframes, landmarks, edges, reflectors)
    )
    return SavedMap(
        keyframes, landmarks, edges, reflectors, placed_objects(world), bool(world.keyframes["metric"][is_main].all())
    )


def posed_pictures(world: Map) -> PosedPictures:
    """Only landmarks that are trusted and well ranged. One that no picture shows has its patch's grey."""
    landmarks, rows = world.landmarks, _main_landmarks(world)
    offsets_m = landmarks["position_m"][rows] - world.keyframes["T_map_camera"][landmarks["host"][rows], :3, 3]
    spread_m, range_m = (np.linalg.norm(each, axis=1) for each in (landmarks["spread_m"][rows], offsets_m))
    rows = rows[(spread_m < _WELL_RANGED * range_m) & (trust(slide_px2(landmarks["evidence"][rows])) > 0.5)]
    rgb, pictures = landmarks["patch"][rows, PATCH_PX // 2, PATCH_PX // 2, None].repeat(3, 1), []
    hosts = dict(zip(world.snapshots["id"].tolist(), world.snapshots["keyframe_id"].tolist(), strict=True))
    for place in snapshot_index(world).places:
        snapshot, row = Snapshot.from_bytes(world.pictures[place["id"]]), world.keyframe_row(hosts[place["id"]])
        # A snapshot that was inherited from a culled keyframe has lost its observations.
        seen = world.observations_from(np.array([row] * int(snapshot.stamp_ns == world.keyframes["stamp_ns"][row])))
        seen = seen[np.isin(world.observations["landmark"][seen], rows)]
        rotation = (invert(place["T_map_camera"]) @ world.keyframes["T_map_camera"][row])[:3, :3]
        pixels = snapshot.colour_camera.project(at_unit_depth(world.observations["measured"]["ray"][seen]) @ rotation.T)
        expected = transform(
            invert(place["T_map_camera"]), landmarks["position_m"][world.observations["landmark"][seen]]
        )
        shown = snapshot.colour_camera.contains(pixels) & (
            np.hypot(*(snapshot.colour_camera.project(expected) - pixels).T) < _INLIER_PX
        )
        points, pixels = rows.searchsorted(world.observations["landmark"][seen[shown]]), pixels[shown]
        rgb[points] = snapshot.rgb(halved=False)[tuple(pixels.round().astype(int).T[::-1])]
        pictures.append(PosedPicture(snapshot, place["T_map_camera"], points, pixels, is_glossy(snapshot.mask()[0])))
    return PosedPictures(pictures, landmarks["position_m"][rows], rgb)


def _main_landmarks(world: Map) -> Array:
    is_main = world.keyframes["submap"][world.landmarks["host"]] == world.main_submap()
    return np.flatnonzero(world.landmarks["alive"] & is_main)
