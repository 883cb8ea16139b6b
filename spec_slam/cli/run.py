"""`spec-slam run`"""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from threading import Event
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from spec_slam.cli.compiling import show_compiling
from spec_slam.cli.settings import load_config
from spec_slam.config import MONO
from spec_slam.errors import InputError
from spec_slam.io.datasets.truth import read_truth
from spec_slam.io.recognise import open_recording
from spec_slam.io.recording import read_ahead
from spec_slam.runtime.exit_status import INTERRUPTED
from spec_slam.runtime.signals import on_stop
from spec_slam.runtime.warnings import Warnings
from spec_slam.session.slam import Slam
from spec_slam.session.survey import calibrated, go_back
from spec_slam.types.frame import Frame


def execute(arguments: Namespace) -> int:
    config = load_config(arguments)
    warnings = Warnings()
    if sys.stderr.isatty():
        show_compiling()
    recording = open_recording(arguments.input, config)
    if recording.sensor == MONO:
        config = config.updated({"map.pictures": config.map.pictures or (recording.is_footage and not config.map.path)})
        recording = calibrated(recording, config)
    began_s, failure = time.perf_counter(), None
    count = min(recording.frame_count, arguments.max_frames or recording.frame_count)
    stop = Event()
    # While tracking, a signal only asks to stop, so that the frame in hand ends cleanly.
    with Slam(config, arguments.out) as slam, on_stop(lambda _: stop.set()):
        try:
            track_all(slam, _first(recording.frames(), arguments.max_frames), count, recording.name, stop)
            if recording.sensor == MONO and not (stop.is_set() or config.map.path):
                go_back(slam, recording)
        except InputError as error:
            failure = error
        seconds = round(time.perf_counter() - began_s, 2)
        notes: dict[str, Any] = {
            "input": recording.name,
            "interrupted": stop.is_set(),
            "seconds": seconds,
            **({"stopped_by": str(failure)} if failure else {}),
            "warnings": warnings.messages,
        }
        truth = read_truth(arguments.input)
        try:
            with on_stop(_interrupt):
                summary = slam.finish(truth, **notes).summary
        except KeyboardInterrupt:
            print(f"Stopped before the mappers had finished. The path and the map are in {arguments.out}")
            return INTERRUPTED
    if summary["tracked"] or summary["interrupted"]:
        print(summary["verdict"])
        if summary["tracked"]:
            print(f"Results are in {arguments.out}; start with report.html")
    elif summary["frames"] == arguments.max_frames and not failure:
        print(f"Tracking had not begun after {arguments.max_frames} frames.")
    elif not failure:
        failure = InputError(summary["verdict"].replace("None", "none", 1))
    if failure:
        raise failure
    return INTERRUPTED if summary["interrupted"] else 0


def track_all(slam: Slam, frames: Iterator[Frame], count: int, name: str, stop: Event | None = None) -> None:
    # The bar appears with the first frame, so that an input that is refused leaves only the reason.
    with logging_redirect_tqdm(), tqdm(desc=name, total=count, unit="frame", delay=1e-3, mininterval=0.5) as bar:
        for frame in read_ahead(frames):
            if stop and stop.is_set():
                break
            state = slam.track(frame).state
            if not frame.camera_number:
                bar.set_postfix_str(state, refresh=False)
                bar.update()


def _first(frames: Iterator[Frame], count: int | None) -> Iterator[Frame]:
    """Only the main camera's are counted."""
    taken = 0
    for frame in frames:
        yield frame
        if (taken := taken + (not frame.camera_number)) == count:
            return


def _interrupt(_: int) -> None:
    raise KeyboardInterrupt
