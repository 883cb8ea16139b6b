"""A straight, level corridor of 150 m, walked with an IMU: python benchmarks/corridor.py [SEED...]"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np
from scipy.spatial.transform import Rotation

import scenes
import spec_slam
from floors import DENSE
from spec_slam.geometry.poses import T_BODY_OPTICAL, make_pose
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording
from spec_slam.types.grid import FREE, OCCUPIED

LENGTH_M, SPEED_M_S, RATE_HZ = 150, 1.2, 10


@dataclass(frozen=True)
class Straight(Walk):
    def pose(self, time_s):
        turn = Rotation.from_euler("ZYX", [0.05 * np.sin(time_s), 0.2, 0.02 * np.sin(2.1 * time_s)])
        return make_pose(turn.as_matrix(), [SPEED_M_S * time_s - LENGTH_M / 2, 0, 1.0]) @ T_BODY_OPTICAL


def walk(seed):
    hall = scenes.hall(10.0, period_m=7.3)
    scene = replace(hall, surfaces=hall.surfaces[:WALLS], room_size_m=np.array([LENGTH_M + 12, 3.0, 2.8]))
    count = round(LENGTH_M / SPEED_M_S * RATE_HZ)
    recording = SimulatedRecording(scene, Straight(seed), count, RATE_HZ, scenes.CAMERA, has_imu=True)
    with spec_slam.Slam(DENSE) as slam:
        for frame in recording.frames():
            slam.track(frame)
        results = slam.finish()
    positions_m = results.trajectory.poses[:, :3, 3]
    cells = results.model.grid.at(positions_m)
    print(
        f"seed {seed}: {len(positions_m) / count:.1%} tracked, height spread {np.ptp(positions_m[:, 2]):.2f} m, "
        f"path {np.mean(cells == FREE):.1%} free and {np.mean(cells == OCCUPIED):.1%} occupied"
    )


if __name__ == "__main__":
    for seed in sys.argv[1:] or "1":
        walk(int(seed))
