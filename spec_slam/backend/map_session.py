"""The back end together with its file: loading, saving as the run goes, localising and starting again."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from pathlib import Path

from spec_slam.backend.backend import Backend
from spec_slam.backend.graph.self_calibration import Lens, refine_lens
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map.materials import placed_patches
from spec_slam.backend.map.objects import placed_objects
from spec_slam.backend.map.snapshots import redraw_snapshots, snapshot_index
from spec_slam.config import Config
from spec_slam.errors import ConfigError, InputError, OutputError
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import about_z, make_pose
from spec_slam.io.output import set_aside, writing_to
from spec_slam.types.findings import Finding
from spec_slam.types.hint import Hint
from spec_slam.types.messages import Keyframe, MapUpdate
from spec_slam.types.snapshot_cache import MapContents, SnapshotCache

_log = logging.getLogger(__name__)

_SAVE_EVERY_S = 4.0


class MapSession:
    def __init__(self, config: Config, keep_history: bool = True) -> None:
        """`keep_history` keeps what the whole trajectory needs, which grows with time."""
        self._config, self._keep_history = config, keep_history
        self.backend = Backend(config, Map(), keep_history)
        self.localizing = config.map.localize
        self._start_pose = config.map.start
        self._writer: MapWriter | None = None
        self._unsaved_since: tuple[float, int] | None = None
        self._stamp_ns, self._is_whole = 0, True
        self.fault = ""
        """Why the last save failed, if it did."""

    def load(self, path: Path) -> int:
        """Gives an id above all of the map's."""
        self.flush()
        world = read_map(path)
        if self.localizing and not len(world.keyframes):
            raise InputError(f"the map {path} is empty, so there is nothing to localise in")
        if self._config.takes_snapshots and len(world.keyframes) and not len(world.snapshots):
            _log.warning("%s was made without snapshots, so what it covers has no mesh, grid or objects", path)
        self._replace(world)
        self.set_localizing(self.localizing)
        self._hint_start(world)
        return int(world.keyframes["id"].max(initial=-1)) + 1

    def reset(self) -> None:
        """Starts an empty map, which has no file yet."""
        self._replace(Map())
        self.localizing = False

    def write_to(self, path: Path, replace: bool = False) -> None:
        """From now on the map is kept in this file. Another map that is there is set aside, unless `replace`."""
        if self._writer and self._writer.path == path:
            return
        writer = _claim(path, replace)
        self._close_file()
        self._writer = writer

    def set_localizing(self, localizing: bool) -> None:
        world = self.backend.map
        if localizing and not len(world.keyframes):
            raise ConfigError("there is no map to localise in; give one with map.path")
        self.flush()
        self.localizing = localizing
        if localizing:
            world.freeze()
        else:
            world.thaw()

    def process(self, keyframe: Keyframe) -> MapUpdate:
        self._stamp_ns = keyframe.stamp_ns
        with self._changing():
            return self.backend.process(keyframe)

    def hint(self, hint: Hint) -> None:
        self.backend.hint(hint)

    def note(self, finding: Finding) -> None:
        with self._changing():
            self.backend.note(finding)

    def refine_lens(self, camera: Camera) -> Lens:
        with self._changing():
            lens = refine_lens(self.backend.map, camera)
            if lens.camera != camera:
                redraw_snapshots(self.backend.map, lens.camera)
            return lens

    def contents(self) -> MapContents:
        cache = SnapshotCache()
        cache.arrange(snapshot_index(self.backend.map))
        cache.shiny = placed_patches(self.backend.map)
        cache.add(self.backend.map.pictures.values())
        return MapContents(
            self.backend.summary(), *self.backend.main_landmarks(), cache, placed_objects(self.backend.map)
        )

    def autosave(self) -> None:
        """Call often. It goes by the wall's clock and the recording's, whichever runs faster."""
        if not (self._unsaved_since and self._writer):
            return
        since_s, since_ns = self._unsaved_since
        is_first = not (self.fault or self._writer.path.exists())
        if is_first or max(time.monotonic() - since_s, abs(self._stamp_ns - since_ns) * 1e-9) > _SAVE_EVERY_S:
            try:
                self.flush()
            except OutputError as error:
                if not self.fault:
                    _log.warning("%s; the map is still in memory, and saving will be tried again", error)
                self._unsaved_since, self.fault = (time.monotonic(), self._stamp_ns), str(error)

    def save(self) -> None:
        if self._writer:
            self._write(self._writer)
        self._unsaved_since, self.fault = None, ""

    def save_copy(self, path: Path) -> None:
        if self._writer and self._writer.path == path:
            self.save()
            return
        with closing(_claim(path, replace=False)) as copy:
            self._write(copy)

    def finish(self) -> MapContents:
        """Adjusts the whole map. Call `flush` afterwards."""
        with self._changing():
            self.backend.finish()
        return self.contents()

    def flush(self) -> None:
        if self._unsaved_since and not self.localizing and len(self.backend.map.keyframes):
            self.save()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change that fails may leave the map half changed, so that map is never saved again."""
        self._unsaved_since = self._unsaved_since or (time.monotonic(), self._stamp_ns)
        was_whole, self._is_whole = self._is_whole, False
        yield
        self._is_whole = was_whole

    def _write(self, writer: MapWriter) -> None:
        if not self._is_whole:
            raise OutputError(f"cannot save the map to {writer.path}: an error in the back end has damaged it")
        world = self.backend.map
        if world.frozen:
            world = deepcopy(world)
            world.thaw()
        writer.save(world)

    def _replace(self, world: Map) -> None:
        self.flush()
        self._close_file()
        self.backend, self._unsaved_since = Backend(self._config, world, self._keep_history), None
        self._is_whole = True

    def _hint_start(self, world: Map) -> None:
        """The pose that the settings give, once. Otherwise the robot may well be where it stopped mapping."""
        if self._start_pose:
            x_m, y_m, yaw_rad = self._start_pose
            self.hint(Hint(make_pose(about_z(yaw_rad), [x_m, y_m, 0]), is_of_base=True))
        elif len(world.keyframes) and world.keyframes["submap"][-1] == world.home:
            self.hint(Hint(world.keyframes["T_map_camera"][-1].copy(), is_trusted=False))
        self._start_pose = ()

    def _close_file(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


def _claim(path: Path, replace: bool) -> MapWriter:
    if path.is_dir():
        raise OutputError(f"{path} is a folder; expected the name of a map file")
    if not replace:
        with writing_to(path.parent):
            set_aside(path.parent, [path])
    return MapWriter(path)
