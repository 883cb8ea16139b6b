"""The tracker and the back end, wired together without ROS."""

import logging
import time
from pathlib import Path
from threading import Event
from typing import Any, Self

from spec_slam.backend.process import BackendProcess
from spec_slam.config import Config
from spec_slam.errors import ConfigError, InputError
from spec_slam.frontend.result import TrackResult
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.poses import Array
from spec_slam.io.output import check_writable, set_aside, writing_to
from spec_slam.mappers.objects.sighting import Detect
from spec_slam.mappers.reconstruction import check_mappers, find_objects, load_detector
from spec_slam.report.notes import NoteTaker
from spec_slam.report.run_log import RunLog
from spec_slam.session.results import MAP_FILE, Results, earlier_results
from spec_slam.types.frame import Frame
from spec_slam.types.messages import Keyframe
from spec_slam.types.trajectory import Trajectory

_log = logging.getLogger(__name__)

# Updates are applied at points fixed by the data, never by the clock, so that a run repeats exactly.
_FRAMES_PER_ANSWER = 3


class Slam:
    """Takes frames in order, and gives the live pose of each. `finish` gives the corrected trajectory."""

    def __init__(
        self, config: Config | None = None, out: str | Path | None = None, detector: Detect | None = None
    ) -> None:
        """With `out`, the map is saved in that folder as the run goes, and `finish` adds the other results.

        `detector` takes the place of the object detector that the config names.
        """
        self.config, self._out = config or Config(), Path(out).expanduser() if out else None
        if self.config.map.localize and not self.config.map.path:
            raise ConfigError("there is no map to localise in; give one with --map or map.path")
        if self._out:
            check_writable(self._out)
        check_mappers(self.config)
        self._detect = (detector or load_detector(self.config)) if self.config.objects.enabled else None
        self._backend, self._closed = BackendProcess(self.config), False
        self._frames_since_question: int | None = None
        self._run_log = RunLog()
        try:
            first_id = self._call("load", Path(self.config.map.path).expanduser()) if self.config.map.path else 0
            self._tracker = Tracker(self.config, first_id, founds_map=not first_id)
            self._notes = NoteTaker(self._tracker)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def track(self, frame: Frame) -> TrackResult:
        self._check_open()
        began_s = time.perf_counter()
        result = self._tracker.track(frame)
        self._run_log.add(self._notes.note(frame, result, time.perf_counter() - began_s))
        self._log_poses(result)
        self._confer(result.keyframe)
        return result

    def set_pose(self, T_map_camera: Array) -> None:
        """Says roughly where the camera is. The state is LOST until the view confirms a place near there."""
        self._call("hint", T_map_camera)
        self._tracker.forget_place()

    def save_map(self, path: str | Path) -> None:
        self._call("save_copy", Path(path).expanduser())

    def finish(self, truth: Trajectory | None = None, stop: Event | None = None, **notes: Any) -> Results:
        """Adjusts the whole map, and runs the mappers.

        `truth` is for the report, `stop` cuts the search for objects short, and `notes` go into the summary.
        """
        self._find_objects(stop)
        results = Results.of(self.config, self._run_log, self._call("finish"))
        results.truth, out = truth, self._out if self._run_log.poses else None
        results.summary.update(notes)
        try:
            self._call("flush")
        finally:
            results.complete(out)
        if results.model.shiny:
            self._call("note", results.model.shiny)
            self._call("flush")
        return results

    def close(self) -> None:
        self._closed = True
        self._backend.close()

    def _log_poses(self, result: TrackResult) -> None:
        if result.pose is not None:
            if not self._run_log.poses:
                self._claim_folder()
            for pose in (*result.earlier, result.pose):
                self._run_log.poses.add(pose)

    def _confer(self, keyframe: Keyframe | None) -> None:
        if self._frames_since_question is not None:
            self._frames_since_question += 1
            if keyframe is not None or self._frames_since_question >= _FRAMES_PER_ANSWER:
                self._take_update()
        if keyframe is not None:
            self._backend.ask("process", keyframe)
            self._frames_since_question = 0

    def _find_objects(self, stop: Event | None) -> None:
        """Before the last adjustment, so that it is made without the landmarks on people."""
        if self._detect:
            cache = self._call("contents").snapshots
            try:
                for finding in find_objects(self.config, cache, self._detect, stop):
                    self._call("note", finding)
            except Exception as error:  # whatever befalls the object mapper, the run's results are still wanted
                _log.warning("the object mapper has stopped: %r", error)

    def _claim_folder(self) -> None:
        """Only once there is something to write, so that a run that fails at its start disturbs nothing."""
        if self._out:
            maps = [] if self.config.map.localize else [self._out / MAP_FILE]
            with writing_to(self._out):
                set_aside(self._out, earlier_results(self._out) + maps)
            for path in maps:
                self._call("write_to", path)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._check_open()
        if self._frames_since_question is not None:
            self._take_update()
        self._backend.ask(method, *arguments)
        return self._backend.answer()

    def _take_update(self) -> None:
        self._frames_since_question = None
        self._tracker.apply(self._backend.answer())

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this Slam is closed; use it inside its `with` block")
