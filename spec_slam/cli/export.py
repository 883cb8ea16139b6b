"""`spec-slam export`"""

from argparse import Namespace
from dataclasses import replace

from spec_slam.backend.map.map_file import read_map
from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map.saved_map import posed_pictures
from spec_slam.backend.map_session import MapSession
from spec_slam.cli.settings import load_config
from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.io.export import survey
from spec_slam.io.output import claim, matching, set_aside, writing_to
from spec_slam.mappers.reconstruction import Reconstruction, check_mappers, find_objects, load_detector
from spec_slam.types.snapshot_cache import MapContents

_WRITERS = {"colmap": survey.write_colmap, "nerfstudio": survey.write_nerfstudio, "ply": survey.write_cloud}


def execute(arguments: Namespace) -> int:
    (_hand_on if arguments.format else _export_model)(arguments)
    print(f"Results are in {arguments.out}")
    return 0


def _hand_on(arguments: Namespace) -> None:
    posed, out = posed_pictures(read_map(arguments.map)), arguments.out
    if not posed.pictures and arguments.format != "ply":
        raise InputError(f"{arguments.map} has no pictures; make the map with --set map.pictures=true, or --dense")
    with claim(out), writing_to(out):
        set_aside(out, matching(out, survey.FILES))
        _WRITERS[arguments.format](posed, out)


def _export_model(arguments: Namespace) -> None:
    config, map_session = load_config(arguments).updated({"dense.enabled": True}), MapSession(Config())
    check_mappers(config)
    map_session.load(arguments.map)
    contents = map_session.contents()
    if not contents.snapshots.poses:
        raise InputError(f"{arguments.map} has no snapshots; make the map with --dense, or dense:=true")
    with claim(arguments.out):
        _rebuild(config, map_session, contents).save(arguments.out)


def _rebuild(config: Config, map_session: MapSession, contents: MapContents) -> Reconstruction:
    cache = contents.snapshots
    if config.objects.enabled and cache.poses.keys() - cache.examined and (detect := load_detector(config)):
        for finding in find_objects(config, contents, detect):
            map_session.note(finding)
        contents = replace(contents, objects=placed_objects(map_session.backend.map))
    return Reconstruction.of(config, contents)
