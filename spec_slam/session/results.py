"""What a run leaves behind."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from spec_slam.config import Config
from spec_slam.frontend.result import State
from spec_slam.geometry.camera import Camera
from spec_slam.io.calibration import as_ros_yaml
from spec_slam.io.output import matching, set_aside, writing_to
from spec_slam.mappers.reconstruction import MODEL_FILES, Reconstruction
from spec_slam.report.page import Page
from spec_slam.report.run_log import RunLog
from spec_slam.report.verdict import judge
from spec_slam.types.snapshot_cache import MapContents
from spec_slam.types.trajectory import Trajectory, corrected

MAP_FILE = "map.db"
_FILES = (
    "trajectory.txt",
    "trajectory_submap_*.txt",
    "odometry.txt",
    "summary.json",
    "config.yaml",
    "calibration.yaml",
    "report.html",
)


def earlier_results(folder: Path) -> list[Path]:
    return matching(folder, _FILES + MODEL_FILES)


@dataclass
class Results:
    config: Config
    trajectory: Trajectory
    """The final pose of every frame in the main map."""
    odometry: Trajectory
    """Poses in the main map as they were known live."""
    submaps: list[Trajectory]
    """Stretches that were never joined to the main map, each in a frame of its own."""
    summary: dict[str, Any]
    run_log: RunLog
    contents: MapContents
    truth: Trajectory | None = None
    model: Reconstruction = field(default_factory=Reconstruction)

    @classmethod
    def of(cls, config: Config, run_log: RunLog, contents: MapContents) -> Self:
        summary = contents.summary
        submaps = corrected(run_log.poses, summary)
        for submap, part in corrected(run_log.recovered, summary).items():
            submaps[submap] = submaps[submap].merged_with(part)
        trajectory = submaps.pop(summary.main_submap, Trajectory.of([]))
        figures = {
            "frames": len(run_log.frames),
            "tracked": len(trajectory),
            "live_states": {state.value: run_log.count(state) for state in State},
            "metric_scale": bool(summary.keyframes["metric"][summary.keyframes["submap"] == summary.main_submap].any()),
            "distance_m": round(trajectory.length_m, 3),
            "keyframes": summary.kept_keyframes,
            "landmarks": summary.landmarks,
            "loops": len(summary.loops),
            "unjoined_submaps": len(submaps),
            "loaded_map": config.map.path,
        }
        odometry = run_log.poses.live(summary.main_submap)
        return cls(config, trajectory, odometry, list(submaps.values()), figures, run_log, contents)

    def note(self, **notes: Any) -> None:
        """Adds them to the summary, which opens with the verdict."""
        self.summary = _judged(self.config, self.summary | notes, self.run_log, self.trajectory)

    @property
    def camera(self) -> Camera | None:
        """A single camera's lens, if the run has found or refined it."""
        return self.run_log.camera

    def save(self, folder: str | Path) -> None:
        self.save_run(Path(folder))
        self.save_model(Path(folder))

    def save_run(self, folder: Path) -> None:
        _save_run(folder, self.config, self.summary, self.odometry, [self.trajectory, *self.submaps])
        if self.camera:
            with writing_to(folder):
                (folder / "calibration.yaml").write_text(as_ros_yaml(self.camera))

    def save_model(self, folder: Path) -> None:
        self.model.save(folder)
        page = Page(self.summary, self.run_log, [self.trajectory, *self.submaps], self.contents)
        page.add_model(self.model.mesh, self.model.grids, self.model.reflectors)
        page.add_objects(self.model.objects or [])
        if self.truth:
            page.add_errors(self.truth)
        with writing_to(folder):
            _save_summary(folder, self.summary)
            (folder / "report.html").write_text(page.html(), encoding="utf-8")


def save_unfinished(config: Config, run_log: RunLog, folder: Path, error: BaseException | None) -> None:
    """The live poses, which need no back end."""
    main = run_log.poses.live(run_log.main_submap)
    others = [run_log.poses.live(each) for each in np.setdiff1d(run_log.poses["submap"], run_log.main_submap)]
    failure = str(error) or type(error).__name__ if error else "the run was closed before it finished"
    summary = {"frames": len(run_log.frames), "tracked": len(main), "interrupted": True, "failure": failure}
    _save_run(folder, config, _judged(config, summary, run_log, main), main, [main, *others])


def _judged(config: Config, summary: dict[str, Any], run_log: RunLog, trajectory: Trajectory) -> dict[str, Any]:
    outcome, text = judge(config, summary, run_log, trajectory.stamps_ns)
    verdict = {"verdict": text, "outcome": outcome}
    return verdict | summary | verdict


def _save_run(
    folder: Path, config: Config, summary: dict[str, Any], odometry: Trajectory, parts: list[Trajectory]
) -> None:
    with writing_to(folder):
        set_aside(folder, earlier_results(folder))
        odometry.write(folder / "odometry.txt")
        for number, part in enumerate(parts):
            part.write(folder / (f"trajectory_submap_{number}.txt" if number else "trajectory.txt"))
        _save_summary(folder, summary)
        (folder / "config.yaml").write_text(config.to_yaml(), encoding="utf-8")


def _save_summary(folder: Path, summary: dict[str, Any]) -> None:
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
