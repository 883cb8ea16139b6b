"""A wheeled robot's drive through a simulated room."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from scenes import CAMERA, film_of
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist, invert, to_twist
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room

T_BASE_LINK = from_twist(np.array([0, 0.15, 0, 0.1, 0, 0.55]))


@dataclass(frozen=True)
class Round(Walk):
    """Along a circle, with a pace that varies. The camera's head may pan."""

    pan_rad: float = 0.0

    def base(self, time_s):
        bearing = 2 * np.pi * time_s / self.lap_s + 0.1 * np.sin(1.5 * time_s)
        return from_twist(np.array([0, 0, bearing + np.pi / 2, 0.8 * np.cos(bearing), 0.8 * np.sin(bearing), 0]))

    def head(self, time_s):
        return T_BASE_LINK @ from_twist(np.eye(6)[2] * self.pan_rad * np.sin(2 * time_s))

    def pose(self, time_s):
        return self.base(time_s) @ self.head(time_s) @ T_BODY_OPTICAL


@cache
def driven(frame_count, seed=2, pan_rad=0.0, has_imu=False):
    """The film at 15 Hz, with the base's poses since the start and the head's on the base."""
    way = Round(seed, lap_s=16.0, pan_rad=pan_rad)
    film = film_of(SimulatedRecording(room(seed, False), way, frame_count, 15.0, CAMERA, has_imu=has_imu))
    times_s = np.arange(frame_count) / 15
    return film, invert(way.base(0)) @ np.array([*map(way.base, times_s)]), np.array([*map(way.head, times_s)])


def on_wheels(film, bases, heads, spoil=lambda index, step: step):
    """The frames with their mounting and wheel odometry. `spoil` may change each step's twist."""
    frames, pose = [], np.eye(4)
    for index, (frame, head) in enumerate(zip(film.frames, heads @ T_BODY_OPTICAL, strict=True)):
        pose = pose @ from_twist(spoil(index, to_twist(invert(bases[max(index - 1, 0)]) @ bases[index])))
        frames.append(replace(frame, T_base_camera=head, T_wheels_camera=pose @ head))
    return frames
