"""A mapper's copy of the map's snapshots, kept in step with the back end's index."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.types.materials import PATCH
from spec_slam.types.messages import MapSummary
from spec_slam.types.objects import PlacedObject
from spec_slam.types.segments import no_segments
from spec_slam.types.snapshot import Snapshot, SnapshotIndex, content_id


class SnapshotCache:
    def __init__(self) -> None:
        self.poses: dict[int, Array] = {}
        """T_map_camera of each snapshot in the last index, oldest first."""
        self.snapshots: dict[int, Snapshot] = {}
        """Those that have arrived."""
        self.units_m: dict[int, float] = {}
        self.examined: set[int] = set()
        """Those that have been searched for objects."""
        self.is_metric = True
        self.shiny = np.zeros(0, PATCH)
        """The patches that are known to be glossy or mirror-like."""
        self.bases_m: dict[int, Array] = {}
        """Where the robot stood, for the snapshots that a robot took."""
        self.edits = no_segments()

    def arrange(self, snapshot_index: SnapshotIndex) -> None:
        places, self.is_metric = snapshot_index.places, snapshot_index.is_metric
        self.poses = dict(zip(places["id"].tolist(), places["T_map_camera"], strict=True))
        self.units_m = dict(zip(self.poses, places["unit_m"].tolist(), strict=True))
        on_robot, self.edits = places[np.isfinite(places["base_m"][:, 0])], snapshot_index.edits
        self.bases_m = dict(zip(on_robot["id"].tolist(), on_robot["base_m"], strict=True))
        self.examined = (self.examined & self.poses.keys()) | set(places["id"][places["examined"]].tolist())
        self.snapshots = {key: snapshot for key, snapshot in self.snapshots.items() if key in self.poses}

    def missing(self) -> list[int]:
        return [key for key in self.poses if key not in self.snapshots]

    def add(self, arrivals: Iterable[bytes]) -> None:
        for data in arrivals:
            if (key := content_id(data)) in self.poses:
                self.snapshots[key] = Snapshot.from_bytes(data)


@dataclass(frozen=True)
class MapContents:
    """The main map, as results need it."""

    summary: MapSummary
    landmarks_m: Array
    trust: Array
    snapshots: SnapshotCache
    objects: list[PlacedObject]
