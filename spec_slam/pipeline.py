"""The tracker and the back end, wired together without ROS."""

from collections import Counter
from typing import Self

from spec_slam.backend.process import BackendProcess
from spec_slam.core.config import Config
from spec_slam.core.errors import InputError
from spec_slam.core.frame import Frame
from spec_slam.core.messages import FramePose, MapSummary
from spec_slam.results import Results
from spec_slam.tracking.result import State, TrackResult
from spec_slam.tracking.tracker import Tracker

# Updates are applied at points fixed by the data, never by the clock, so that a run repeats exactly.
_FRAMES_PER_ANSWER = 3


class Slam:
    """Takes frames in order, and gives the live pose of each. `finish` gives the corrected trajectory."""

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config()
        self._tracker = Tracker(self.config)
        self._backend = BackendProcess(self.config)
        self._frames_since_question: int | None = None
        self._poses: list[FramePose] = []
        self._states: Counter[State] = Counter()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def track(self, frame: Frame) -> TrackResult:
        self._check_open()
        result = self._tracker.track(frame)
        self._states[result.state] += 1
        if result.pose is not None:
            self._poses.append(result.pose)
        if self._frames_since_question is not None:
            self._frames_since_question += 1
            if result.keyframe is not None or self._frames_since_question >= _FRAMES_PER_ANSWER:
                self._take_update()
        if result.keyframe is not None:
            self._backend.ask("process", result.keyframe)
            self._frames_since_question = 0
        return result

    def finish(self) -> Results:
        """Adjusts the whole map. Tracking may go on afterwards."""
        self._check_open()
        if self._frames_since_question is not None:
            self._take_update()
        self._backend.ask("finish")
        summary: MapSummary = self._backend.answer()
        return Results.of(self.config, self._poses, summary, self._states)

    def close(self) -> None:
        self._closed = True
        self._backend.close()

    def _take_update(self) -> None:
        self._frames_since_question = None
        self._tracker.apply(self._backend.answer())

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this Slam is closed; call track and finish inside its `with` block")
