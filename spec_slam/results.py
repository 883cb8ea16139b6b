"""What a run leaves behind."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from spec_slam.core.album import Album, MapContents
from spec_slam.core.config import Config
from spec_slam.core.grid import Grid
from spec_slam.core.journal import Journal
from spec_slam.core.mesh import Mesh
from spec_slam.core.output import set_aside, writing_to
from spec_slam.core.trajectory import Trajectory, corrected
from spec_slam.report.page import Page
from spec_slam.tracking.result import State

MAP_FILE = "map.db"
_MODEL_FILES = ("mesh.ply", "grid.yaml", "grid.pgm")
_FILES = ("trajectory.txt", "trajectory_submap_*.txt", "odometry.txt", "summary.json", "config.yaml", "report.html")


def earlier_results(folder: Path, patterns: tuple[str, ...] = _FILES + _MODEL_FILES) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]


@dataclass(frozen=True)
class Model:
    """What the mappers make of a map's snapshots. Each part is None unless its mapper ran."""

    mesh: Mesh | None = None
    grid: Grid | None = None

    @classmethod
    def of(cls, config: Config, album: Album) -> Self:
        if not config.dense.enabled:
            return cls()
        from spec_slam.dense.mapper import DenseMapper

        mapper = DenseMapper(config.dense, album)
        mapper.update()
        return cls(mapper.mesh(), mapper.grid())

    def save(self, folder: Path) -> None:
        with writing_to(folder):
            set_aside(folder, earlier_results(folder, _MODEL_FILES))
            if self.mesh and self.grid:
                self.mesh.write(folder / "mesh.ply")
                self.grid.write(folder / "grid.yaml")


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
    journal: Journal
    contents: MapContents
    truth: Trajectory | None = None
    model: Model = field(default_factory=Model)

    @classmethod
    def of(cls, config: Config, journal: Journal, contents: MapContents) -> Self:
        summary = contents.summary
        submaps = corrected(journal.poses, summary)
        trajectory = submaps.pop(summary.main_submap, Trajectory.of([]))
        figures = {
            "frames": len(journal.frames),
            "tracked": len(trajectory),
            "live_states": {state.value: journal.count(state) for state in State},
            "metric_scale": bool(summary.keyframes["metric"][summary.keyframes["submap"] == summary.main_submap].any()),
            "distance_m": round(trajectory.length_m, 3),
            "keyframes": summary.kept_keyframes,
            "landmarks": summary.landmarks,
            "loops": len(summary.loops),
            "unjoined_submaps": len(submaps),
        }
        odometry = journal.poses.live(summary.main_submap)
        return cls(config, trajectory, odometry, list(submaps.values()), figures, journal, contents)

    def complete(self, folder: Path | None) -> None:
        """Runs the mappers, and saves. The trajectories are saved first, since the mappers may take a while."""
        if folder:
            self._save_run(folder)
        self.model = Model.of(self.config, self.contents.album)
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
        page = Page(self.summary, self.journal, self.trajectory, self.contents)
        page.add_model(self.model.mesh, self.model.grid)
        if self.truth:
            page.add_errors(self.truth)
        with writing_to(folder):
            (folder / "report.html").write_text(page.html(), encoding="utf-8")
