"""What the mappers make of a map's snapshots, without ROS, and its files."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import Self

import numpy as np
from tqdm import tqdm

from spec_slam.config import Config
from spec_slam.errors import DetectorError, naming_missing_extras
from spec_slam.geometry.poses import Array, quaternion_xyzw
from spec_slam.io.export.grid import write_grid
from spec_slam.io.export.ply import write_ply
from spec_slam.io.output import matching, set_aside, writing_to
from spec_slam.mappers.dense.mapper import DenseMapper
from spec_slam.mappers.objects.prior import load_priors
from spec_slam.mappers.objects.sighting import Detect
from spec_slam.types.findings import Finding
from spec_slam.types.grid import Grid
from spec_slam.types.materials import ShinyPatches
from spec_slam.types.mesh import Mesh
from spec_slam.types.objects import Examination, PlacedObject
from spec_slam.types.segments import no_segments
from spec_slam.types.snapshot_cache import MapContents, SnapshotCache

_log = logging.getLogger(__name__)

MODEL_FILES = (
    "mesh.ply",
    "grid.yaml",
    "grid.pgm",
    "grid_[0-9]*.yaml",
    "grid_[0-9]*.pgm",
    "grid*.unedited.png",
    "objects.json",
    "object_[0-9]*_*.ply",
)
_PROGRESS_S = 1.0
_NEW_VIEW, _USUAL_RANGE, _FEW_SNAPSHOTS = 0.3, 2.0, 12


def check_mappers(config: Config) -> None:
    """So that a long run fails at its start instead of its end."""
    with naming_missing_extras("objects" if config.objects.enabled else "dense"):
        if config.dense.enabled and config.dense.mesh:
            import_module("open3d")
        if config.objects.enabled:
            import_module("spec_slam.mappers.objects.mapper")
            load_priors(config.objects.priors)


def load_detector(config: Config, threads: int | None = None) -> Detect | None:
    """Without its weights there are no new objects, and all else goes on."""
    with naming_missing_extras("objects"):
        from spec_slam.mappers.objects.detector import Detector
    try:
        return Detector(config.objects.detector, threads or len(os.sched_getaffinity(0)), config.objects.segmenter)
    except DetectorError as error:
        _log.warning("%s; going on without objects", error)
        return None


def find_objects(config: Config, contents: MapContents, detect: Detect, stop: Event | None = None) -> Iterator[Finding]:
    """`stop` ends the search early, with the objects so far."""
    from spec_slam.mappers.objects.mapper import ObjectMapper

    mapper = ObjectMapper(config.objects, cache := contents.snapshots)
    found, waiting = {}, [key for key in cache.poses if key not in cache.examined]
    for key in tqdm(chosen := _worth_a_look(cache, waiting), "objects", unit="keyframe", delay=2):
        if stop and stop.is_set():
            break
        found[key] = detect(cache.snapshots[key].rgb(halved=False))
        mapper.glance(key, found[key])
    else:
        yield from (Examination(key, np.zeros((0, 3), np.float32)) for key in waiting if key not in chosen)
    yield from (mapper.examine(*each) for each in found.items())
    yield from mapper.departures(contents.objects)
    mapper.find_sets()
    yield from mapper.reports(final=True)


def _worth_a_look(cache: SnapshotCache, keys: list[int]) -> list[int]:
    """The models are slow, so a view that is much like one already chosen is passed over.

    A few are always taken, since the detector misses things and an object needs several sightings.
    """
    chosen = keys[:: (len(keys) - 1) // _FEW_SNAPSHOTS + 1 or 1]
    for key in keys:
        poses = np.reshape([cache.poses[each] for each in chosen], (-1, 4, 4))
        changes = np.linalg.norm(
            (poses - cache.poses[key])[:, :3, 2:] / [1, _USUAL_RANGE * cache.units_m.get(key, 1)], axis=1
        )
        chosen += [key] * bool((changes.sum(1) > _NEW_VIEW).all())
    return sorted(chosen, key=keys.index)


@dataclass(frozen=True)
class Reconstruction:
    """Each part is None unless its mapper is enabled."""

    mesh: Mesh | None = None
    grids: Sequence[Grid] = ()
    """One for each storey, in the order in which they were visited."""
    objects: list[PlacedObject] | None = None
    shiny: ShinyPatches | None = None
    """For the map to keep."""
    reflectors: Array = field(default_factory=no_segments)
    """Of SEGMENT."""

    @property
    def grid(self) -> Grid | None:
        return self.grids[0] if self.grids else None

    @classmethod
    def of(cls, config: Config, contents: MapContents) -> Self:
        objects = contents.objects if config.objects.enabled else None
        if not config.dense.enabled:
            return cls(objects=objects)
        cache = contents.snapshots
        if cache.snapshots and all(each.is_sparse for each in cache.snapshots.values()):
            from spec_slam.mappers.dense.multi_view import multi_view_mesh

            _log.info(
                "a single camera gives no grid: it can only guess a blank wall, and a robot must not drive by guesses"
            )
            return cls(multi_view_mesh(cache, config.dense.voxel_m) if config.dense.mesh else None, objects=objects)
        mapper = DenseMapper(config.dense, cache)
        mapper.find_reflectors()
        mapper.note_objects(objects or [])
        if not config.dense.mesh:
            _fuse_all(mapper)
            return cls(None, mapper.grids(), objects, None, mapper.reflectors)
        if config.dense.finishes:
            from spec_slam.mappers.materials.segmentation import segment

            # Shiny patches clean the depth that they are found from, so they are first found on a draft.
            draft, mesh, voxel_m = mapper.draft()
            found = segment(mesh, draft, voxel_m)
            cache.shiny = found.patches[found.shiny()]
        _fuse_all(mapper)
        mesh, grids = mapper.mesh(), mapper.grids()
        if not config.dense.finishes:
            return cls(mesh, grids, objects, None, mapper.reflectors)
        found = segment(mesh, cache, mapper.voxel_m)
        return cls(found.applied_to(mesh), grids, objects, found.for_the_map(cache), mapper.reflectors)

    def save(self, folder: Path) -> None:
        with writing_to(folder):
            set_aside(folder, matching(folder, MODEL_FILES))
            if self.mesh:
                write_ply(self.mesh, folder / "mesh.ply")
            for number, grid in enumerate(self.grids, 1):
                write_grid(grid, folder / ("grid.yaml" if number == 1 else f"grid_{number}.yaml"))
            if self.objects is not None:
                entries = [_saved(each, number, folder) for number, each in enumerate(self.objects, 1)]
                (folder / "objects.json").write_text(json.dumps(entries, indent=2) + "\n")


def _fuse_all(mapper: DenseMapper) -> None:
    with tqdm(total=(total := mapper.backlog), desc="mesh and grid", unit="keyframe", delay=2) as progress:
        while mapper.update(_PROGRESS_S) and mapper.backlog:
            progress.update(total - mapper.backlog - progress.n)


def _saved(placed: PlacedObject, number: int, folder: Path) -> dict[str, object]:
    shape, pose = placed.shape, placed.T_map_object
    name = f"object_{number}_{re.sub(r'[^a-zA-Z0-9]+', '_', shape.category)[:40]}.ply"
    write_ply(placed.mesh(), folder / name)
    return {
        "id": placed.id,
        "category": shape.category,
        "pose": [round(value, 6) for value in (*pose[:3, 3].tolist(), *quaternion_xyzw(pose).tolist())],
        "size": [round(side_m, 4) for side_m in shape.size_m.tolist()],
        "confidence": round(shape.confidence, 3),
        "mesh": name,
    }
