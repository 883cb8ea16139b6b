"""`spec-slam export`"""

from argparse import Namespace
from dataclasses import replace

from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map_session import MapSession
from spec_slam.cli.settings import load_config
from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.io.output import claim
from spec_slam.mappers.reconstruction import Reconstruction, check_mappers, find_objects, load_detector
from spec_slam.types.snapshot_cache import MapContents


def execute(arguments: Namespace) -> int:
    config, map_session = load_config(arguments).updated({"dense.enabled": True}), MapSession(Config())
    check_mappers(config)
    map_session.load(arguments.map)
    contents = map_session.contents()
    if not contents.snapshots.poses:
        raise InputError(f"{arguments.map} has no snapshots; make the map with --dense, or dense:=true")
    with claim(arguments.out):
        _rebuild(config, map_session, contents).save(arguments.out)
    print(f"Results are in {arguments.out}")
    return 0


def _rebuild(config: Config, map_session: MapSession, contents: MapContents) -> Reconstruction:
    cache = contents.snapshots
    if config.objects.enabled and cache.poses.keys() - cache.examined and (detect := load_detector(config)):
        for finding in find_objects(config, cache, detect):
            map_session.note(finding)
        contents = replace(contents, objects=placed_objects(map_session.backend.map))
    return Reconstruction.of(config, contents)
