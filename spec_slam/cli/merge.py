"""`spec-slam merge`"""

from argparse import Namespace
from contextlib import closing

from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.merging import merge
from spec_slam.errors import InputError, OutputError


def execute(arguments: Namespace) -> int:
    if arguments.out.exists():
        raise OutputError(f"{arguments.out} exists already; give the merged map a new name")
    first, second = read_map(arguments.first), read_map(arguments.second)
    if not (len(first.keyframes) and len(second.keyframes)):
        raise InputError("one of the maps is empty")
    joins = merge(first, second)
    with closing(MapWriter(arguments.out)) as writer:
        writer.save(first)
    print(f"{arguments.out} has both maps, in the frame of the first. Places at which they were joined: {joins}")
    return 0
