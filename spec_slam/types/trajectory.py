"""Poses over time: their correction by the back end, their TUM file, and their error."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array, fit_rigid, quaternion_xyzw, scaled
from spec_slam.types.messages import FramePose, MapSummary
from spec_slam.types.table import Table

SAME_INSTANT_NS = 20_000_000


@dataclass(frozen=True)
class Trajectory:
    stamps_ns: Array
    poses: Array
    """(n, 4, 4), T_map_camera."""

    @classmethod
    def of(cls, stamped: Sequence[tuple[int, Array]]) -> "Trajectory":
        stamps_ns = np.array([stamp_ns for stamp_ns, _ in stamped], np.int64)
        return cls(stamps_ns, np.array([pose for _, pose in stamped]).reshape(-1, 4, 4))

    def __len__(self) -> int:
        return len(self.stamps_ns)

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.poses[:, :3, 3], axis=0), axis=1).sum())

    def merged_with(self, other: "Trajectory") -> "Trajectory":
        order = np.argsort(stamps_ns := np.append(self.stamps_ns, other.stamps_ns), kind="stable")
        return Trajectory(stamps_ns[order], np.concatenate([self.poses, other.poses])[order])

    def write(self, path: Path) -> None:
        """In TUM's format: seconds, position, quaternion (x y z w)."""
        rows = np.column_stack([self.poses[:, :3, 3], quaternion_xyzw(self.poses)]).tolist() if len(self) else []
        lines = (
            f"{format_stamp(stamp_ns)} {' '.join(f'{value:.7f}' for value in row)}\n"
            for stamp_ns, row in zip(self.stamps_ns.tolist(), rows, strict=True)
        )
        path.write_text("".join(lines))

    def aligned_with(self, other: "Trajectory", fit_scale: bool = False) -> tuple["Trajectory", "Trajectory"]:
        """Both at the instants that they share, with this one moved onto the other. Empty if those are under three."""
        order = np.argsort(other.stamps_ns, kind="stable")
        partner = order[nearest_stamps(self.stamps_ns, other.stamps_ns[order])] if len(other) else order
        paired = np.abs(other.stamps_ns[partner] - self.stamps_ns[: len(partner)]) <= SAME_INSTANT_NS
        if paired.sum() < 3:
            return Trajectory.of([]), Trajectory.of([])
        stamps_ns, ours, theirs = self.stamps_ns[paired], self.poses[paired], other.poses[partner[paired]]
        if fit_scale:
            ours = scaled(ours, np.sqrt(theirs[:, :3, 3].var(0).sum() / (ours[:, :3, 3].var(0).sum() + 1e-18)))
        return Trajectory(stamps_ns, fit_rigid(ours[:, :3, 3], theirs[:, :3, 3]) @ ours), Trajectory(stamps_ns, theirs)

    def error_m(self, truth: "Trajectory", fit_scale: bool = False) -> float:
        """Absolute trajectory error: the RMS distance after rigid alignment."""
        ours, theirs = self.aligned_with(truth, fit_scale)
        return float(np.sqrt(((ours.poses - theirs.poses)[:, :3, 3] ** 2).sum(1).mean())) if len(ours) else np.inf


class PoseLog(Table):
    """Every frame's pose as it was known live."""

    def __init__(self) -> None:
        poses = [(name, "f8", (4, 4)) for name in ("T_odom_camera", "T_map_camera")]
        super().__init__(np.dtype([("stamp_ns", "i8"), ("keyframe_id", "i8"), ("submap", "i8"), *poses]))

    def add(self, pose: FramePose) -> None:
        self.append(1, **vars(pose))

    def live(self, submap: int) -> Trajectory:
        rows = self["submap"] == submap
        return Trajectory(self["stamp_ns"][rows], self["T_map_camera"][rows])


def corrected(frames: PoseLog, summary: MapSummary) -> dict[int, Trajectory]:
    """Each sub-map's frames, with the corrections of the keyframes before and after them blended in."""
    keyframes = summary.keyframes
    known = np.isin(frames["keyframe_id"], keyframes["id"])
    if not known.any():
        return {}
    odometry = Trajectory(frames["stamp_ns"][known], frames["T_odom_camera"][known])
    before = np.searchsorted(keyframes["id"], frames["keyframe_id"][known])
    after = np.minimum(before + 1, len(keyframes) - 1)
    after = np.where(keyframes["segment"][after] == keyframes["segment"][before], after, before)
    start_ns, end_ns = keyframes["stamp_ns"][before], keyframes["stamp_ns"][after]
    fraction = np.clip((odometry.stamps_ns - start_ns) / np.maximum(end_ns - start_ns, 1), 0, 1)[:, None]

    T_map_odom = keyframes["T_map_camera"] @ np.linalg.inv(scaled(keyframes["T_odom_camera"], keyframes["scale"]))
    poses, following = (T_map_odom[rows] @ scaled(odometry.poses, keyframes["scale"][rows]) for rows in (before, after))
    turn = Rotation.from_matrix(poses[:, :3, :3].transpose(0, 2, 1) @ following[:, :3, :3]).as_rotvec()
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(fraction * turn).as_matrix()
    poses[:, :3, 3] += fraction * (following[:, :3, 3] - poses[:, :3, 3])
    submap = keyframes["submap"][before]
    return {
        int(each): Trajectory(odometry.stamps_ns[submap == each], poses[submap == each]) for each in np.unique(submap)
    }


def nearest_stamps(stamps_ns: Array, sorted_ns: Array) -> Array:
    """For each stamp, the index of the nearest in `sorted_ns`."""
    return np.searchsorted(sorted_ns[:-1] + np.diff(sorted_ns) // 2, stamps_ns)


def format_stamp(stamp_ns: int) -> str:
    return f"{Decimal(stamp_ns).scaleb(-9):.9f}"


def parse_stamp(seconds: str, place: str) -> int:
    """Through Decimal, since a float cannot hold today's time to the nanosecond."""
    try:
        value = Decimal(seconds)
        if 0 <= value < 9e9:
            return int(value.scaleb(9))
    except InvalidOperation:
        pass
    raise InputError(f"{place}: {seconds!r} is not a time in seconds")
