"""Where a localising robot last was, kept beside its map, so that after a restart it looks there first."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.geometry.poses import orthonormalised, view_change_rad
from spec_slam.types.hint import Hint

_MOVED_RAD = 0.3  # of change in the view


class LastPose:
    """It is only a hint, so a file that cannot be read or written is no error."""

    def __init__(self, map_path: Path) -> None:
        self._path, self._written = map_path.with_name(f"{map_path.name}.last_pose"), np.eye(4)

    def read(self) -> Hint | None:
        with suppress(OSError, ValueError):
            pose = np.frombuffer(self._path.read_bytes(), "<f8").reshape(4, 4)
            return Hint(orthonormalised(pose), is_trusted=False) if np.isfinite(pose).all() else None
        return None

    def write(self, world: Map) -> None:
        if len(world.keyframes) > world.frozen > 0 and world.keyframes["submap"][-1] == world.home:
            pose = world.keyframes["T_map_camera"][-1].copy()
            if view_change_rad(self._written, pose) > _MOVED_RAD:
                with suppress(OSError):
                    self._path.write_bytes(pose.astype("<f8").tobytes())
                self._written = pose
