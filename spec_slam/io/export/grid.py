"""An occupancy grid as Nav2's map_server reads it."""

from pathlib import Path

import cv2

from spec_slam.io.documents import yaml_text
from spec_slam.types.grid import Grid


def write_grid(grid: Grid, path: Path) -> None:
    """The YAML file, and the image beside it."""
    image = path.with_suffix(".pgm")
    image.write_bytes(cv2.imencode(".pgm", grid.picture())[1].tobytes())
    origin = [*grid.origin_m[:2].round(6).tolist(), 0.0]
    # Unknown's grey is an occupancy of 0.196..., so the common free_thresh of 0.25 would load it as free.
    rules = {"negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
    facts = {"image": image.name, "mode": "trinary", "resolution": float(grid.cell_m), "origin": origin}
    path.write_text(yaml_text(facts | rules))
