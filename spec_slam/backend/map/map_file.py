"""`map.db`: the map's columns in SQLite, in checksummed blocks. docs/map_format.md gives the format.

A save rewrites only the blocks that changed, in one transaction, so it is both quick and all-or-nothing.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from spec_slam.backend.map.map import Map
from spec_slam.errors import InputError, OutputError
from spec_slam.geometry.poses import Array
from spec_slam.io.output import Lock, set_aside
from spec_slam.types.snapshot import content_id

VERSION = 3
# An older file lacks such a table or column.
_SINCE_FORMAT = {
    "snapshots": 2,
    "objects": 2,
    "sightings": 2,
    "patches": 2,
    "reflectors": 3,
    "edits": 3,
    "walls": 3,
    "snapshots.camera_number": 3,
    "objects.number": 3,
}
_SINCE_FORMAT |= dict.fromkeys((f"edges.{name}" for name in ("T_first_second", "covariance", "log_scale")), 3)
_SINCE_FORMAT |= dict.fromkeys(
    (
        f"keyframes.{name}"
        for name in ("ranged", "T_base_camera", "floor_id", "wheels", "imu", "velocity_m_s", "bias", "calibration")
    ),
    3,
)
_STORED_AS = {"edges": "links", "covariance": "drift"}  # where the file's name differs from the code's
_APPLICATION_ID = int.from_bytes(b"SPSL")
_BLOCK_BYTES = 1 << 16
_NEVER_EDITED = ("landmarks.patch", "landmarks.descriptor")  # most of the map
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {VERSION};
    CREATE TABLE facts (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TABLE blocks (name TEXT, number INTEGER, crc INTEGER NOT NULL, data BLOB, PRIMARY KEY (name, number));
    CREATE TABLE pictures (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE shapes (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""


class MapWriter:
    """Keeps one file up to date, and locked. The first save replaces the file that was there when this was made."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock(path) if path.exists() else None
        self._written: dict[tuple[str, int], int] | None = None
        self._numbering = -1

    def save(self, world: Map) -> None:
        positions_m = world.landmarks["position_m"][world.landmarks["alive"]]
        if not (np.isfinite(world.keyframes["T_map_camera"]).all() and np.isfinite(positions_m).all()):
            raise OutputError(f"cannot save the map to {self.path}: some of its positions are not numbers")
        try:
            if self._written is not None and self._owns_file():
                self._written = _write(self.path, world, self._written, world.landmark_numbering == self._numbering)
            else:
                self._write_anew(world)
            self._numbering = world.landmark_numbering
        except (OSError, sqlite3.Error) as error:
            raise OutputError(f"cannot save the map to {self.path}: {error}") from None

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def _owns_file(self) -> bool:
        return self._lock is not None and self._lock.holds(self.path)

    def _write_anew(self, world: Map) -> None:
        partial = self.path.with_name(f"{self.path.name}.{os.getpid()}.partial")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            written = _write(partial, world, None, False)
            lock = Lock(partial)
            if not self._owns_file():
                set_aside(self.path.parent, [self.path])
            # A journal that a killed writer left would be played back into the new file.
            self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
            partial.replace(self.path)
            self.close()
            self._lock, self._written = lock, written
        finally:
            partial.unlink(missing_ok=True)


def read_map(path: Path) -> Map:
    if not path.is_file():
        raise InputError(f"the map {path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA trusted_schema = OFF; PRAGMA query_only = ON; BEGIN")
            (kind,), (version,) = (
                database.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
            )
            if kind != _APPLICATION_ID:
                raise InputError(f"{path} is not a spec_slam map")
            if version > VERSION:
                raise InputError(
                    f"{path} has map format {version}, and this release reads up to {VERSION}; upgrade spec_slam"
                )
            return _read(database, version)
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a spec_slam map: {error}") from None


def _stored(*names: str) -> str:
    return ".".join(_STORED_AS.get(name, name) for name in names)


def _blocks(world: Map) -> Iterator[tuple[str, int, Array]]:
    for table_name, table in world.tables().items():
        for name, column in table.columns():
            data = column.reshape(-1).view(np.uint8)
            for number, start in enumerate(range(0, len(data), _BLOCK_BYTES)):
                yield _stored(table_name, name), number, data[start : start + _BLOCK_BYTES]


def _write(
    path: Path, world: Map, before: dict[tuple[str, int], int] | None, same_rows: bool
) -> dict[tuple[str, int], int]:
    """Gives each block's checksum. `before` holds those that the file has; None makes the file."""
    written = {}
    with closing(sqlite3.connect(path)) as database, database:
        if before is None:
            database.executescript(f"BEGIN; {_SCHEMA}")
            before = {}
        facts = {_stored(name): len(table) for name, table in world.tables().items()} | {
            "main_submap": world.main_submap(),
            "depth_offset_per_gm": round(1e9 * world.depth_offset_per_m),
            "grounded": int(world.is_grounded),
        }
        database.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())
        for name, number, data in _blocks(world):
            settled = same_rows and name in _NEVER_EDITED and (name, number + 1) in before
            written[name, number] = crc = before[name, number] if settled else zlib.crc32(data.data)
            if crc != before.get((name, number)):
                database.execute("REPLACE INTO blocks VALUES (?, ?, ?, ?)", (name, number, crc, data.data))
        database.executemany("DELETE FROM blocks WHERE name = ? AND number = ?", before.keys() - written.keys())
        for name, blobs in (("pictures", world.pictures), ("shapes", world.shapes)):
            stored = {key for (key,) in database.execute(f"SELECT id FROM {name}")}
            database.executemany(f"DELETE FROM {name} WHERE id = ?", zip(stored - blobs.keys(), strict=True))
            database.executemany(
                f"INSERT INTO {name} VALUES (?, ?)", (row for row in blobs.items() if row[0] not in stored)
            )
    return written


def _read(database: sqlite3.Connection, version: int) -> Map:
    if {kind for (kind,) in database.execute("SELECT type FROM sqlite_master")} - {"table", "index"}:
        raise ValueError("it has views or triggers")
    world, facts = Map(), dict(database.execute("SELECT name, value FROM facts"))
    for table_name, table in world.tables().items():
        if version < _SINCE_FORMAT.get(table_name, 0):
            continue
        columns = {}
        for name, column in table.columns():
            if version < _SINCE_FORMAT.get(f"{table_name}.{name}", 0):
                continue
            query = "SELECT crc, data FROM blocks WHERE name = ? ORDER BY number"
            blocks = database.execute(query, (_stored(table_name, name),)).fetchall()
            if any(zlib.crc32(data) != crc for crc, data in blocks):
                raise ValueError(f"a checksum of {table_name}.{name} is wrong")
            values = np.frombuffer(b"".join(data for _, data in blocks), column.dtype)
            columns[name] = values.reshape(facts[_stored(table_name)], *column.shape[1:])
        table.append(facts[_stored(table_name)], **columns)
    world.pictures = _read_blobs(database, "pictures", world.snapshots["id"])
    world.shapes = _read_blobs(database, "shapes", world.objects["shape_id"])
    followers = world.snapshots, world.sightings, world.patches, world.reflectors, world.edits, world.walls
    if not all(np.isin(table["keyframe_id"], world.keyframes["id"]).all() for table in followers):
        raise ValueError("it refers to keyframes that it lacks")
    for rows, table in (
        (world.landmarks["host"], world.keyframes),
        (world.observations["keyframe"], world.keyframes),
        (world.observations["landmark"], world.landmarks),
        (np.append(world.edges["first"], world.edges["second"]), world.keyframes),
    ):
        if ((rows < 0) | (rows >= len(table))).any():
            raise ValueError("it refers to rows that it lacks")
    if (np.diff(world.observations["keyframe"]) < 0).any():
        raise ValueError("its observations are out of order")
    if len(world.keyframes):
        if facts["main_submap"] not in world.keyframes["submap"]:
            raise ValueError("it lacks its main sub-map")
        world.home = facts["main_submap"]
    if version < 3:
        _add_measurements(world)
    world.depth_offset_per_m = 1e-9 * facts.get("depth_offset_per_gm", 0)
    world.is_grounded = bool(facts.get("grounded"))
    world.compact()
    return world


def _add_measurements(world: Map) -> None:
    """Formats 1 and 2 have none. An edge gets its keyframes' relative pose, and noise by its landmarks."""
    keyframes, edges = world.keyframes, world.edges
    keyframes["ranged"][:] = keyframes["metric"] & (keyframes["scale"] == 1)
    keyframes["T_base_camera"][:], keyframes["floor_id"][:] = np.eye(4), -1
    world.measure_edges(np.arange(len(edges)))
    first, second = keyframes["scale"][edges["first"]], keyframes["scale"][edges["second"]]
    sigmas = np.column_stack([np.full((len(edges), 3), 0.02), np.tile(0.05 / first[:, None], 3)])
    edges["covariance"][:] = (sigmas**2 / np.maximum(edges["shared"], 1)[:, None])[..., None] * np.eye(6)
    edges["log_scale"][:] = np.log(second / first)


def _read_blobs(database: sqlite3.Connection, name: str, ids: Array) -> dict[int, bytes]:
    blobs = {content_id(data): data for (data,) in database.execute(f"SELECT data FROM {name}")} if len(ids) else {}
    if blobs.keys() != set(ids.tolist()):
        raise ValueError(f"one of its {name} is missing, or has a wrong checksum")
    return blobs
