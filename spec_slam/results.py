"""What a run leaves behind."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spec_slam.core.config import Config
from spec_slam.core.messages import MapSummary
from spec_slam.core.output import set_aside, writing_to
from spec_slam.core.trajectory import PoseLog, Trajectory, corrected
from spec_slam.tracking.result import State

MAP_FILE = "map.db"
_FILES = ("trajectory.txt", "trajectory_submap_*.txt", "odometry.txt", "summary.json", "config.yaml")


def earlier_results(folder: Path) -> list[Path]:
    return [file for pattern in _FILES for file in sorted(folder.glob(pattern))]


@dataclass(frozen=True)
class Results:
    config: Config
    trajectory: Trajectory
    """The final pose of every frame in the main map."""
    odometry: Trajectory
    """Poses in the main map as they were known live."""
    submaps: list[Trajectory]
    """Stretches that were never joined to the main map, each in a frame of its own."""
    summary: dict[str, Any]

    @classmethod
    def of(cls, config: Config, poses: PoseLog, summary: MapSummary, states: Mapping[State, int]) -> Self:
        submaps = corrected(poses, summary)
        trajectory = submaps.pop(summary.main_submap, Trajectory.of([]))
        figures = {
            "frames": sum(states.values()),
            "tracked": len(trajectory),
            "live_states": {state.value: states.get(state, 0) for state in State},
            "metric_scale": bool(summary.keyframes["metric"][summary.keyframes["submap"] == summary.main_submap].any()),
            "distance_m": round(trajectory.length_m, 3),
            "keyframes": summary.kept_keyframes,
            "landmarks": summary.landmarks,
            "loops": len(summary.loops),
            "unjoined_submaps": len(submaps),
        }
        return cls(config, trajectory, poses.live(summary.main_submap), list(submaps.values()), figures)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        with writing_to(folder):
            set_aside(folder, earlier_results(folder))
            self.trajectory.write(folder / "trajectory.txt")
            self.odometry.write(folder / "odometry.txt")
            for number, submap in enumerate(self.submaps, 1):
                submap.write(folder / f"trajectory_submap_{number}.txt")
            (folder / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n")
            (folder / "config.yaml").write_text(self.config.to_yaml(), encoding="utf-8")
