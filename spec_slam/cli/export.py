"""`spec-slam export`"""

from argparse import Namespace

from spec_slam.backend.keeper import Keeper
from spec_slam.cli.settings import load_config
from spec_slam.core.errors import InputError
from spec_slam.core.output import check_writable
from spec_slam.results import Model


def execute(arguments: Namespace) -> int:
    config = load_config(arguments).updated({"dense.enabled": True})
    keeper = Keeper(config.updated({"dense.enabled": False}))
    keeper.load(arguments.map)
    album = keeper.contents().album
    if not album.poses:
        raise InputError(f"{arguments.map} has no snapshots; make the map with --dense, or dense:=true")
    check_writable(arguments.out)
    Model.of(config, album).save(arguments.out)
    print(f"Results are in {arguments.out}")
    return 0
