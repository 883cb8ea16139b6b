"""Keyframes, landmarks and the observations between them.

Rows are for use within one call, since culling renumbers them. Whatever outlasts a call holds ids.
"""

from itertools import repeat

import numpy as np

from spec_slam.geometry.poses import Array, inverses, invert, moved_covariance, scaled, scaled_covariance
from spec_slam.geometry.vectors import dot, vector
from spec_slam.runtime.jit import allocating_kernel, kernel
from spec_slam.types.frame import is_above_floor
from spec_slam.types.imu import PREINTEGRATED
from spec_slam.types.materials import PATCH
from spec_slam.types.messages import (
    EVIDENCE,
    KEYFRAME_POSE,
    LANDMARK,
    OBSERVATION,
    SEGMENT,
    WALL_POINT,
    WHEELS,
    Keyframe,
    move_landmarks,
)
from spec_slam.types.table import Table, rows_of

MIN_SHARED = 10  # a few may be chance fits
_STRETCH = 1024
_DWARFED = 4
_STORED_KEYFRAME = np.dtype(
    [
        *KEYFRAME_POSE.descr,
        ("focal_px", "f4"),
        ("covariance", "f8", (6, 6)),  # covariance against the sub-map's anchor, in the camera frame
        ("level", "?"),  # its sub-map's z axis points against gravity
        ("settled", "?"),  # it has been judged worth keeping
        ("ranged", "?"),  # its rig had depth or stereo, so its scale is fixed
        ("T_base_camera", "f8", (4, 4)),
        ("floor_id", "i8"),  # the first keyframe on the same level floor, or -1
        ("wheels", WHEELS),
        ("imu", PREINTEGRATED),  # since the keyframe before
        ("velocity_m_s", "f8", 3),  # of the IMU, in the camera frame
        ("bias", "f8", 6),
        ("calibration", "f8", 6),  # of its run; see backend.graph.factors
    ]
)
_STORED_LANDMARK = np.dtype([*LANDMARK.descr, ("host", "i4"), ("alive", "?")])
_STORED_OBSERVATION = np.dtype([("keyframe", "i4"), ("landmark", "i4"), ("measured", OBSERVATION)])
_EDGE = np.dtype(
    [
        ("first", "i4"),
        ("second", "i4"),
        ("shared", "i4"),  # landmarks
        ("T_first_second", "f8", (4, 4)),  # in the first's unit of odometry
        ("covariance", "f8", (6, 6)),  # of a twist in the second's frame, in the same unit
        ("log_scale", "f8"),  # of the second's unit over the first's
    ]
)
_SNAPSHOT = np.dtype(
    [
        ("id", "i8"),
        ("keyframe_id", "i8"),
        ("T_keyframe_camera", "f8", (4, 4)),  # in the keyframe's unit of odometry
        ("down", "f4", 3),  # by the ground that it shows, in its camera's frame; or zero
        ("camera_number", "u1"),
        ("examined", "?"),  # it has been searched for objects
    ]
)
_OBJECT = np.dtype([("id", "i8"), ("shape_id", "i8"), ("number", "i8")])  # users see the number
_SIGHTING = np.dtype(
    [
        ("object_id", "i8"),
        ("keyframe_id", "i8"),
        ("T_keyframe_object", "f8", (4, 4)),
        ("sigmas", "f4", 6),
        ("unit_m", "f8"),
    ]
)


class Map:
    def __init__(self) -> None:
        self.keyframes = Table(_STORED_KEYFRAME)
        self.landmarks = Table(_STORED_LANDMARK)
        self.observations = Table(_STORED_OBSERVATION)
        """In the order of their keyframes."""
        self.edges = Table(_EDGE)
        """Between well-connected keyframes."""
        self.snapshots = Table(_SNAPSHOT)
        self.pictures: dict[int, bytes] = {}
        """Each snapshot itself, by its id."""
        self.objects, self.sightings = Table(_OBJECT), Table(_SIGHTING)
        self.patches = Table(np.dtype([("keyframe_id", "i8"), *PATCH.descr]))
        self.reflectors, self.edits = (Table(np.dtype([("keyframe_id", "i8"), *SEGMENT.descr])) for _ in range(2))
        self.walls = Table(np.dtype([("keyframe_id", "i8"), *WALL_POINT.descr]))
        self.shapes: dict[int, bytes] = {}
        self.home: int | None = None
        """The main sub-map of a finished or loaded map. Its frame never moves, since users' goals are given in it."""
        self.is_grounded = False
        """The main map's z is the height above a robot's floor."""
        self.depth_offset_per_m = 0.0
        """What has been added to every inverse depth that the sensor measured."""
        self.frozen = 0
        """While localising, this many keyframes from the start stay as they are."""
        self._frozen_evidence = np.zeros(0, EVIDENCE)
        self.landmark_numbering = 0
        """Changes whenever landmarks' rows do."""
        self._landmark_rows: dict[int, int] = {}

    def tables(self) -> dict[str, Table]:
        return {name: table for name, table in vars(self).items() if isinstance(table, Table)}

    @property
    def focal_px(self) -> float:
        return float(self.keyframes["focal_px"][-1])

    def insert(self, keyframe: Keyframe) -> int:
        """A keyframe continues the last one of its segment; one from a new segment starts a sub-map."""
        row, T_map_camera = len(self.keyframes), keyframe.T_odom_camera
        last = int(np.flatnonzero(self.keyframes["segment"] == keyframe.segment).max(initial=-1))
        continues = last >= 0
        state = {
            "submap": keyframe.id,
            "scale": 1.0,
            "metric": keyframe.is_ranged,
            "level": is_above_floor(keyframe.T_base_camera),
        }
        self.is_grounded |= row == 0 and is_above_floor(keyframe.T_base_camera)
        if continues:
            state = {name: self.keyframes[name][last] for name in state}
            T_map_camera = self.T_map_odom(last) @ scaled(keyframe.odom_slip @ T_map_camera, state["scale"])
        self.keyframes.append(
            1,
            id=keyframe.id,
            segment=keyframe.segment,
            stamp_ns=keyframe.stamp_ns,
            T_map_camera=T_map_camera,
            T_odom_camera=keyframe.T_odom_camera,
            focal_px=keyframe.focal_px,
            ranged=keyframe.is_ranged,
            T_base_camera=keyframe.T_base_camera,
            floor_id=-1,
            wheels=keyframe.wheels[0],
            bias=self.keyframes["bias"][last] if continues else 0,
            **state,
        )
        walls = keyframe.walls
        self.walls.append(len(walls), keyframe_id=keyframe.id, position_m=walls["position_m"], rgb=walls["rgb"])
        new = keyframe.new_landmarks.copy()
        move_landmarks(new, T_map_camera, state["scale"])
        columns = {name: new[name] for name in LANDMARK.names or ()}
        rows = self.landmarks.append(len(new), host=row, alive=True, **columns)
        self._landmark_rows.update(zip(new["id"].tolist(), rows.tolist(), strict=True))
        rows, known = self.landmark_rows(keyframe.records["id"])
        self.landmarks["evidence"][rows] = keyframe.records["evidence"][known]
        rows, known = self.landmark_rows(keyframe.observations["id"])
        self.observe(row, rows, keyframe.observations[known])
        return row

    def predecessors(self) -> Array:
        """For each keyframe, the one before it in its segment, or -1. Several cameras' segments interleave."""
        segments = self.keyframes["segment"]
        order, before = np.argsort(segments, kind="stable"), np.full(len(segments), -1)
        before[order[1:]] = np.where(segments[order[1:]] == segments[order[:-1]], order[:-1], -1)
        return before

    def keyframe_rows(self, ids: Array) -> Array:
        return rows_of(ids, self.keyframes["id"])

    def keyframe_row(self, keyframe_id: int) -> int:
        return int(np.flatnonzero(self.keyframes["id"] == keyframe_id)[0])

    def remaining_keyframes(self, ids: Array) -> Array:
        """The rows of those that have not been culled, in order."""
        return np.flatnonzero(np.isin(self.keyframes["id"], ids))

    def shift_inverse_depths(self, step_per_m: float) -> None:
        self.observations["measured"]["inverse_depth_per_m"] += step_per_m
        self.depth_offset_per_m += float(step_per_m)

    def freeze(self) -> None:
        """From now on, what the map holds is neither moved nor removed. What is added later is free."""
        if not self.frozen:
            self.compact()
            self.frozen, self.home = len(self.keyframes), self.main_submap()
            self._frozen_evidence = self.landmarks["evidence"].copy()

    def thaw(self) -> None:
        """What was missed while localising, in a crowd or in the dark, does not count against the map."""
        self.landmarks["evidence"][: len(self._frozen_evidence)] = self._frozen_evidence
        self.frozen, self._frozen_evidence = 0, self._frozen_evidence[:0]

    def is_frozen(self, landmarks: Array) -> Array:
        return landmarks < len(self._frozen_evidence)

    def place_landmarks(self, rows: Array, **columns: Array) -> None:
        free = ~self.is_frozen(rows) if self.frozen else slice(None)
        for name, values in columns.items():
            self.landmarks[name][rows[free]] = values[free]

    def observe(self, keyframe: int, landmarks: Array, measured: Array) -> None:
        self.observations.append(len(landmarks), keyframe=keyframe, landmark=landmarks, measured=measured)

    def add_edge(self, first: int, second: int, shared: int, covariance: Array) -> bool:
        """With their present relative pose, unless they have an edge. `covariance` is in the map's unit."""
        if max(first, second) < self.frozen or second in self.neighbours(np.array([first])):
            return False
        scales = self.keyframes["scale"]
        covariance, log_scale = scaled_covariance(covariance, 1 / scales[first]), np.log(scales[second] / scales[first])
        self.measure_edges(
            self.edges.append(1, first=first, second=second, shared=shared, covariance=covariance, log_scale=log_scale)
        )
        return True

    def measure_edges(self, edges: Array) -> None:
        first, second, poses = self.edges["first"][edges], self.edges["second"][edges], self.keyframes["T_map_camera"]
        self.edges["T_first_second"][edges] = scaled(
            inverses(poses[first]) @ poses[second], 1 / self.keyframes["scale"][first]
        )

    def neighbours(self, keyframes: Array) -> Array:
        first, second, count = self.edges["first"], self.edges["second"], len(self.keyframes)
        return np.union1d(second[_rows_with(first, keyframes, count)], first[_rows_with(second, keyframes, count)])

    def remove_landmarks(self, rows: Array) -> None:
        """Their rows stay until `compact`."""
        rows = rows[~self.is_frozen(rows)]
        self.landmarks["alive"][rows] = False
        for landmark_id in self.landmarks["id"][rows].tolist():
            self._landmark_rows.pop(landmark_id, None)

    def remove_keyframe(self, row: int, parent: int) -> None:
        """`parent` takes over its edges and the landmarks that it hosts. Later keyframes move up one row."""
        edges, keyframes, poses = self.edges, self.keyframes, self.keyframes["T_map_camera"]
        own = (edges["first"] == row) | (edges["second"] == row)
        inherited = [edges[name][own] for name in ("first", "second", "shared", "covariance")]
        edges.keep(~own)
        for first, second, shared, covariance in zip(*inherited, strict=True):
            if (other := first + second - row) != parent:
                covariance = scaled_covariance(covariance, keyframes["scale"][first])
                # The way now leads through two edges, of about the same quality.
                self.add_edge(
                    other, parent, shared, 2 * moved_covariance(invert(poses[parent]) @ poses[second], covariance)
                )
        keyframes["imu"]["duration_s"][self.predecessors() == row] = 0
        self.landmarks["host"][self.landmarks["host"] == row] = parent
        self.observations.keep(self.observations["keyframe"] != row)
        self.walls.keep(self.walls["keyframe_id"] != keyframes["id"][row])
        self.keyframes.keep(np.arange(len(self.keyframes)) != row)
        for column in (edges["first"], edges["second"], self.landmarks["host"], self.observations["keyframe"]):
            column -= column > row

    def compact(self) -> None:
        """Drops the rows of removed landmarks."""
        alive = self.landmarks["alive"].copy()
        self.observations.keep(alive[self.observations["landmark"]])
        self.observations["landmark"][:] = (alive.cumsum() - 1)[self.observations["landmark"]]
        self.landmarks.keep(alive)
        self.landmark_numbering += 1
        self._landmark_rows = {landmark_id: row for row, landmark_id in enumerate(self.landmarks["id"].tolist())}

    def T_map_odom(self, keyframe: int) -> Array:
        return self.keyframes["T_map_camera"][keyframe] @ invert(
            scaled(self.keyframes["T_odom_camera"][keyframe], self.keyframes["scale"][keyframe])
        )

    def main_submap(self) -> int:
        """The oldest, unless another is several times larger. Changing it moves the map frame, so that is kept rare."""
        if self.home is not None:
            return self.home
        submaps, first_rows, sizes = np.unique(self.keyframes["submap"], return_index=True, return_counts=True)
        return int(submaps[np.lexsort((first_rows, _DWARFED * sizes < sizes.max()))[0]]) if len(submaps) else -1

    def is_held(self, keyframes: Array) -> Array:
        """Those that no optimisation moves: each sub-map's anchor, and the frozen ones."""
        return (self.keyframes["submap"][keyframes] == self.keyframes["id"][keyframes]) | (keyframes < self.frozen)

    def observations_from(self, keyframes: Array) -> Array:
        """Of living landmarks."""
        column, keyframes = self.observations["keyframe"], np.sort(keyframes).astype(np.int32)
        spans = zip(column.searchsorted(keyframes), column.searchsorted(keyframes, "right"), strict=True)
        rows = np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])
        return rows[self.landmarks["alive"][self.observations["landmark"][rows]]]

    def observations_of(self, landmarks: Array) -> Array:
        return _rows_with(self.observations["landmark"], landmarks, len(self.landmarks))

    def landmarks_seen_by(self, keyframes: Array) -> Array:
        """Sorted."""
        seen = self.observations["landmark"][self.observations_from(keyframes)]
        oldest = seen.min(initial=len(self.landmarks))
        return np.flatnonzero(np.bincount(seen - oldest)) + oldest

    def covisible(self, keyframe: int) -> tuple[Array, Array]:
        """The keyframes that share landmarks with this one, itself included, most shared first; and how many."""
        rows = self.observations_of(self.landmarks_seen_by(np.array([keyframe])))
        tally = np.bincount(self.observations["keyframe"][rows])
        keyframes, shared = np.flatnonzero(tally), tally[tally > 0]
        order = np.lexsort((-keyframes, -shared))
        order = order[(shared[order] >= MIN_SHARED) | (keyframes[order] == keyframe)]
        return keyframes[order], shared[order]

    def move_keyframes(self, keyframes: Array, T_map_camera: Array, scale_factor: Array | float = 1.0) -> None:
        """Landmarks move with their host keyframes, and are scaled about them by `scale_factor`."""
        motion, factors = np.tile(np.eye(4), (len(self.keyframes), 1, 1)), np.ones((len(keyframes), 6))
        factors[:, 3:] = np.reshape(scale_factor, (-1, 1))
        similarity = T_map_camera * factors[:, None, [3, 4, 5, 0]]
        motion[keyframes] = similarity @ np.linalg.inv(self.keyframes["T_map_camera"][keyframes])
        self.keyframes["T_map_camera"][keyframes] = T_map_camera
        self.keyframes["scale"][keyframes] *= scale_factor
        self.keyframes["covariance"][keyframes] *= factors[:, None] * factors[..., None]
        rows = _rows_with(self.landmarks["host"], keyframes, len(self.keyframes))
        _carry(motion, rows, *(self.landmarks[name] for name in ("host", "position_m", "spread_m", "axes_m")))

    def landmark_rows(self, ids: Array) -> tuple[Array, Array]:
        """The rows of the ids that are still in the map, and which ids those are."""
        rows = np.fromiter(map(self._landmark_rows.get, ids.tolist(), repeat(-1)), np.int64, len(ids))
        return rows[rows >= 0], rows >= 0


@kernel
def _carry(motion: Array, rows: Array, host: Array, positions_m: Array, spreads_m: Array, axes_m: Array) -> None:
    for row in rows:
        pose = motion[host[row]]
        _move(pose, positions_m[row], 1.0)
        for direction in (spreads_m[row], axes_m[row, 0], axes_m[row, 1]):
            _move(pose, direction, 0.0)


@kernel
def _move(pose: Array, values: Array, w: float) -> None:
    before = vector(values)
    for axis in range(3):
        values[axis] = dot(vector(pose[axis]), before) + w * pose[axis, 3]


def _rows_with(column: Array, wanted: Array, limit: int) -> Array:
    return _scan(column, wanted.astype(np.int64), limit)


@allocating_kernel
def _scan(column: Array, wanted: Array, limit: int) -> Array:
    """Stretches that hold only older values are passed over at memory speed, so a large map costs little more."""
    chosen, oldest = np.zeros(limit, np.bool_), limit
    for value in wanted:
        chosen[value], oldest = True, min(oldest, value)
    rows, count = np.empty(len(column), np.int64), 0
    for start in range(0, len(column), _STRETCH):
        stretch, newest = column[start : start + _STRETCH], np.int32(0)
        for at in range(len(stretch)):
            newest = max(newest, stretch[at])
        for at in range(len(stretch) if newest >= oldest else 0):
            rows[count] = start + at
            count += chosen[stretch[at]]
    return rows[:count]
