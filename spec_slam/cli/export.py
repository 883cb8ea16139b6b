"""`spec-slam export`"""

from argparse import Namespace
from dataclasses import replace

from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map_session import Keeper
from spec_slam.cli.settings import load_config
from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.io.output import check_writable
from spec_slam.mappers.reconstruction import Model, check_mappers, find_objects, load_detector


def execute(arguments: Namespace) -> int:
    config, keeper = load_config(arguments).updated({"dense.enabled": True}), Keeper(Config())
    check_mappers(config)
    keeper.load(arguments.map)
    contents = keeper.contents()
    album = contents.album
    if not album.poses:
        raise InputError(f"{arguments.map} has no snapshots; make the map with --dense, or dense:=true")
    check_writable(arguments.out)
    if config.objects.enabled and album.poses.keys() - album.examined and (detect := load_detector(config)):
        for finding in find_objects(config, album, detect):
            keeper.note(finding)
        contents = replace(contents, objects=placed_objects(keeper.backend.map))
    Model.of(config, contents).save(arguments.out)
    print(f"Results are in {arguments.out}")
    return 0
