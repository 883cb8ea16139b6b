"""Where the camera has been. A keyframe that is removed from the map goes on following one that stays."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.types.messages import KEYFRAME_POSE
from spec_slam.types.table import Table, rows_of

_RECENT = 1000


class History:
    def __init__(self, world: Map, unbounded: bool) -> None:
        self._map, self._unbounded = world, unbounded
        self._retired = Table(np.dtype([*KEYFRAME_POSE.descr, ("heir", "i8"), ("T_heir_camera", "f8", (4, 4))]))

    def retire(self, row: int, heir: int) -> None:
        """`heir` is settled, and so stays for good."""
        keyframes, poses = self._map.keyframes, self._map.keyframes["T_map_camera"]
        columns = {name: keyframes[name][row] for name in KEYFRAME_POSE.names or ()}
        # In the heir's unit of odometry, which stays the same when the map is rescaled.
        unit = keyframes["scale"][heir]
        columns |= {
            "scale": columns["scale"] / unit,
            "T_heir_camera": scaled(invert(poses[heir]) @ poses[row], 1 / unit),
        }
        self._retired.append(1, heir=keyframes["id"][heir], **columns)
        if not self._unbounded and len(self._retired) > 2 * _RECENT:
            self._retired.keep(np.arange(len(self._retired)) >= _RECENT)
        self._map.remove_keyframe(row, heir)

    def keyframes(self) -> Array:
        """Those in the map and those retired. Each segment's follow one another in order."""
        kept, retired = (
            table.take(np.arange(len(table)), KEYFRAME_POSE) for table in (self._map.keyframes, self._retired)
        )
        heirs = kept[rows_of(self._retired["heir"], kept["id"])]
        retired[["submap", "metric"]] = heirs[["submap", "metric"]]
        retired["T_map_camera"] = heirs["T_map_camera"] @ scaled(self._retired["T_heir_camera"], heirs["scale"])
        retired["scale"] *= heirs["scale"]
        both = np.concatenate([kept, retired])
        return both[np.argsort(both["id"])]
