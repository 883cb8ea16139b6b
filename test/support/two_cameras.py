"""A robot with a second camera that looks back, and runs out of step with the first."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rover import Round, driven
from scenes import CAMERA, later
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist
from spec_slam.simulation.recording import SimulatedRecording, room

SEED, LAG_S = 3, 0.03
T_BASE_REAR = from_twist(np.array([0, 0, np.pi, -0.2, 0, 0.6])) @ from_twist(np.eye(6)[1] * 0.15) @ T_BODY_OPTICAL


@dataclass(frozen=True)
class Rear(Round):
    def pose(self, time_s):
        return self.base(time_s + LAG_S) @ T_BASE_REAR


@cache
def front_and_rear(count):
    """The front camera's film, with its mounting, and the rear camera's frames."""
    film, _, heads = driven(count, SEED)
    rear = SimulatedRecording(room(SEED, False), Rear(SEED, lap_s=16.0), count, 15.0, CAMERA, T_base_camera=T_BASE_REAR)
    front = [replace(frame, T_base_camera=heads[0] @ T_BODY_OPTICAL) for frame in film.frames]
    return replace(film, frames=front), [replace(frame, camera_number=1) for frame in later(rear.frames(), LAG_S)]


def interleaved(front, rear):
    return [frame for pair in zip(front, rear, strict=True) for frame in pair]
