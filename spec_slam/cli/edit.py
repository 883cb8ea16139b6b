"""`spec-slam edit`"""

from argparse import Namespace
from contextlib import closing

import numpy as np

from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map.segments import attach
from spec_slam.errors import InputError
from spec_slam.io.export.grid import read_edits
from spec_slam.types.segments import ERASED, KEEP_OUT, RESTORED, WALL

_NAMES = {WALL: "wall", KEEP_OUT: "keep-out area", ERASED: "erasure", RESTORED: "earlier edits taken back"}


def execute(arguments: Namespace) -> int:
    edits = read_edits(arguments.grid, arguments.painted)
    if not len(edits):
        raise InputError(
            f"nothing has been painted on the image of {arguments.grid}; if you saved a copy, give --painted"
        )
    with closing(MapWriter(arguments.map)) as writer:
        world = read_map(arguments.map)
        if not len(world.snapshots):
            raise InputError(f"{arguments.map} has no grid to edit; make the map with --dense, or dense:=true")
        attach(world, world.edits, edits)
        writer.save(world)
    areas_m2 = np.linalg.norm(np.diff(edits["ends_m"], axis=1)[:, 0], axis=1) * edits["size_m"]
    parts = [f"{areas_m2[edits['kind'] == kind].sum():.2f} m² of {_NAMES[kind]}" for kind in np.unique(edits["kind"])]
    print(f"{arguments.map} now has {', '.join(parts)}")
    return 0
