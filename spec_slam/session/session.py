"""What every run has, whoever feeds it: a back end, a log, a folder, and one way to end."""

import logging
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any, Self

from spec_slam.backend.process import BackendProcess, LocalBackend
from spec_slam.config import Config
from spec_slam.errors import InputError, OutputError
from spec_slam.io.output import claim
from spec_slam.mappers.objects.sighting import Detect
from spec_slam.mappers.reconstruction import Reconstruction, find_objects
from spec_slam.report.run_log import RunLog
from spec_slam.runtime.signals import uninterrupted
from spec_slam.session.results import Results, save_unfinished
from spec_slam.types.segments import Reflectors
from spec_slam.types.trajectory import Trajectory

_log = logging.getLogger(__name__)


class Session:
    def __init__(
        self, config: Config, out: str | Path | None, backend: LocalBackend | None = None, detect: Detect | None = None
    ) -> None:
        """No other run can write to `out` until this one is closed. By default the back end gets its own process."""
        self.config, self.out = config, Path(out).expanduser() if out else None
        self.run_log, self._detect = RunLog(), detect
        self._lock = claim(self.out) if self.out else None
        self._backend = backend or BackendProcess(config)
        self._is_closed = self._is_saved = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close(error)

    def start_again(self) -> None:
        """After the map has been replaced."""
        self.run_log = RunLog()

    def finish(self, truth: Trajectory | None = None, stop: Event | None = None, **notes: Any) -> Results:
        """Adjusts the whole map, saves it and the trajectories, and runs the mappers.

        `truth` is for the report, `stop` cuts the search for objects short, and `notes` go into the summary.
        On KeyboardInterrupt the mappers stop, and all else is saved before it is raised again.
        """
        results, out = None, self.out if self.run_log.poses else None
        try:
            self._find_objects(stop)
            with uninterrupted():
                results = self._adjust(truth, notes, out)
            results.model = Reconstruction.of(self.config, results.contents)
        except KeyboardInterrupt:
            with uninterrupted():
                results = results or self._adjust(truth, notes, out)
                results.note(interrupted=True)
                self._complete(results, out)
            raise
        with uninterrupted():
            self._complete(results, out)
        return results

    def close(self, error: BaseException | None = None) -> None:
        """If the run has not finished, the poses are written as they were known live."""
        if self._is_closed:
            return
        self._is_closed = True
        with uninterrupted():
            try:
                if self.out and self.run_log.poses and not self._is_saved:
                    save_unfinished(self.config, self.run_log, self.out, error)
                    _log.warning("the run did not finish; its poses so far, uncorrected, are in %s", self.out)
            finally:
                self._backend.close()
                if self._lock:
                    self._lock.release()

    def _call(self, method: str, *arguments: Any) -> Any:
        self._check_open()
        with uninterrupted():  # or the next call would take this one's answer
            self._backend.ask(method, *arguments)
            return self._backend.answer()

    def _check_open(self) -> None:
        if self._is_closed:
            raise InputError("this Slam is closed; use it inside its `with` block")

    def _find_objects(self, stop: Event | None) -> None:
        """Before the last adjustment, so that it is made without the landmarks on people."""
        if not self._detect:
            return
        contents = self._call("contents")
        try:
            findings = list(find_objects(self.config, contents, self._detect, stop))
        except Exception as error:  # the run's other results are still wanted
            _log.warning("the object mapper has stopped: %r", error)
            return
        with uninterrupted():
            for finding in findings:
                self._call("note", finding)

    def _adjust(self, truth: Trajectory | None, notes: dict[str, Any], out: Path | None) -> Results:
        with suppress(OutputError):  # it is tried again, and reported, once all else is written
            self._call("flush")
        results = Results.of(self.config, self.run_log, self._call("finish"))
        results.truth = truth
        results.note(**notes)
        if out:
            results.save_run(out)
            self._is_saved = True
        with suppress(OutputError):
            self._call("flush")
        return results

    def _complete(self, results: Results, out: Path | None) -> None:
        if out:
            results.save_model(out)
        if results.model.shiny:
            self._call("note", results.model.shiny)
        if results.model.grids and self.config.dense.reflectors:
            self._call("note", Reflectors(results.model.reflectors))
        self._call("flush")
