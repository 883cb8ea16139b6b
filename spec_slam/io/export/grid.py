"""An occupancy grid as Nav2's map_server reads it, and what a user has painted on it."""

from pathlib import Path

import cv2
import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.documents import read_yaml, yaml_text
from spec_slam.io.images import read_image
from spec_slam.types.grid import Grid
from spec_slam.types.messages import SEGMENT
from spec_slam.types.segments import ERASED, KEEP_OUT, RESTORED, WALL

_SAME_GREY = 24  # levels


def write_grid(grid: Grid, path: Path) -> None:
    """The YAML file, the image beside it, and a copy to compare with once the image has been painted on."""
    image = path.with_suffix(".pgm")
    image.write_bytes(cv2.imencode(".pgm", grid.picture())[1].tobytes())
    _unedited(path).write_bytes(cv2.imencode(".png", grid.picture())[1].tobytes())
    origin = [*grid.origin_m[:2].round(6).tolist(), 0.0]
    # Unknown's grey is an occupancy of 0.196..., so the common free_thresh of 0.25 would load it as free.
    rules = {"negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
    facts = {"image": image.name, "mode": "trinary", "resolution": float(grid.cell_m), "origin": origin}
    path.write_text(yaml_text(facts | rules | {"floor_m": round(float(grid.origin_m[2]), 3)}))


def read_edits(path: Path, painted: Path | None = None) -> Array:
    """Of SEGMENT: each run of cells that has been painted since `write_grid` wrote `path`."""
    facts = read_yaml(path)
    try:
        corner_m, cell_m = np.array([*facts["origin"][:2], facts["floor_m"]], float), float(facts["resolution"])
        painted = painted or path.parent / facts["image"]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a grid from `spec-slam export`; export the map, and paint on that") from None
    before, after = (read_image(each, cv2.IMREAD_COLOR)[::-1] for each in (_unedited(path), painted))
    if before.shape[:2] != after.shape[:2]:
        sizes = ["{1}x{0}".format(*each.shape) for each in (after, before)]
        raise InputError(f"{painted} is {sizes[0]}, and the grid was {sizes[1]}; paint without cropping or resizing")
    lightest, darkest = after.max(2).astype(int), after.min(2).astype(int)
    is_grey = lightest - darkest < _SAME_GREY
    paints = [is_grey & (lightest < 100), is_grey & (darkest > 230), is_grey & (np.abs(darkest - 205) < _SAME_GREY)]
    is_changed = np.maximum(lightest - before[..., 0], before[..., 0] - darkest) >= _SAME_GREY
    kinds = np.pad(np.select(paints, [WALL, ERASED, RESTORED], KEEP_OUT) * is_changed, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(np.diff(kinds))
    starts = np.flatnonzero(kinds[rows, columns + 1])
    edits = np.zeros(len(starts), SEGMENT)
    edits["kind"], edits["size_m"], edits["confidence"] = kinds[rows, columns + 1][starts], cell_m, 1
    edits["ends_m"] = (
        corner_m + cell_m * np.column_stack([columns, rows + 0.5, 0 * rows])[np.column_stack([starts, starts + 1])]
    )
    return edits


def _unedited(path: Path) -> Path:
    return path.with_suffix(".unedited.png")
