"""What a run leaves behind."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from spec_slam.config import Config
from spec_slam.frontend.result import State
from spec_slam.io.output import matching, set_aside, writing_to
from spec_slam.mappers.reconstruction import MODEL_FILES, Reconstruction
from spec_slam.report.page import Page
from spec_slam.report.run_log import RunLog
from spec_slam.types.snapshot_cache import MapContents
from spec_slam.types.trajectory import Trajectory, corrected

MAP_FILE = "map.db"
_FILES = ("trajectory.txt", "trajectory_submap_*.txt", "odometry.txt", "summary.json", "config.yaml", "report.html")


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
        }
        odometry = run_log.poses.live(summary.main_submap)
        return cls(config, trajectory, odometry, list(submaps.values()), figures, run_log, contents)

    def complete(self, folder: Path | None) -> None:
        """Runs the mappers, and saves. The trajectories are saved first, since the mappers may take a while."""
        if folder:
            self._save_run(folder)
        self.model = Reconstruction.of(self.config, self.contents)
        if folder:
            self._save_model(folder)

    def save(self, folder: str | Path) -> None:
        self._save_run(Path(folder))
        self._save_model(Path(folder))

    def _save_run(self, folder: Path) -> None:
        with writing_to(folder):
            set_aside(folder, earlier_results(folder))
            self.trajectory.write(folder / "trajectory.txt")
            self.odometry.write(folder / "odometry.txt")
            for number, submap in enumerate(self.submaps, 1):
                submap.write(folder / f"trajectory_submap_{number}.txt")
            (folder / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n")
            (folder / "config.yaml").write_text(self.config.to_yaml(), encoding="utf-8")

    def _save_model(self, folder: Path) -> None:
        self.model.save(folder)
        page = Page(self.summary, self.run_log, self.trajectory, self.contents)
        page.add_model(self.model.mesh, self.model.grid)
        page.add_objects(self.model.objects or [])
        if self.truth:
            page.add_errors(self.truth)
        with writing_to(folder):
            (folder / "report.html").write_text(page.html(), encoding="utf-8")
