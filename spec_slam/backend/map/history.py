"""The poses of all keyframes so far. A culled keyframe keeps its pose relative to a parent that stays in the map."""

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.types.messages import KEYFRAME_POSE
from spec_slam.types.table import Table, rows_of

_RECENT = 1000


class History:
    def __init__(self, world: Map, unbounded: bool) -> None:
        self._map, self._unbounded = world, unbounded
        self._retired = Table(np.dtype([*KEYFRAME_POSE.descr, ("parent", "i8"), ("T_parent_camera", "f8", (4, 4))]))

    def retire(self, row: int, parent: int) -> None:
        """Those that followed this keyframe follow `parent` from now on."""
        keyframes, poses = self._map.keyframes, self._map.keyframes["T_map_camera"]
        columns = {name: keyframes[name][row] for name in KEYFRAME_POSE.names or ()}
        # In the parent's unit of odometry, which stays the same when the map is rescaled.
        unit = keyframes["scale"][parent]
        columns |= {
            "scale": columns["scale"] / unit,
            "T_parent_camera": scaled(invert(poses[parent]) @ poses[row], 1 / unit),
        }
        retired, children = self._retired, self._retired["parent"] == keyframes["id"][row]
        retired["T_parent_camera"][children] = columns["T_parent_camera"] @ scaled(
            retired["T_parent_camera"][children], columns["scale"]
        )
        retired["scale"][children] *= columns["scale"]
        retired["parent"][children] = keyframes["id"][parent]
        self._retired.append(1, parent=keyframes["id"][parent], **columns)
        if not self._unbounded and len(self._retired) > 2 * _RECENT:
            self._retired.keep(np.arange(len(self._retired)) >= _RECENT)
        self._map.remove_keyframe(row, parent)

    def keyframes(self) -> Array:
        """Those in the map and those retired. Each segment's follow one another in order."""
        kept, retired = (
            table.take(np.arange(len(table)), KEYFRAME_POSE) for table in (self._map.keyframes, self._retired)
        )
        parents = kept[rows_of(self._retired["parent"], kept["id"])]
        retired[["submap", "metric"]] = parents[["submap", "metric"]]
        retired["T_map_camera"] = parents["T_map_camera"] @ scaled(self._retired["T_parent_camera"], parents["scale"])
        retired["scale"] *= parents["scale"]
        both = np.concatenate([kept, retired])
        return both[np.argsort(both["id"])]

    def longest_submap(self) -> int:
        """In time. A short stretch of quick turns may well have more keyframes."""
        keyframes = self.keyframes()
        goes_on = np.diff(keyframes["segment"], prepend=-1) == 0
        steps_ns = np.diff(keyframes["stamp_ns"], prepend=0).clip(0) * goes_on + 1
        submaps, members = np.unique(keyframes["submap"], return_inverse=True)
        return int(submaps[np.bincount(members, steps_ns).argmax()])
