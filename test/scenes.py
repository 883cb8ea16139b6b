"""Simulated recordings, and running them through the tracker and a back end in this process."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spec_slam import Camera, Config, Trajectory
from spec_slam.backend.backend import Backend
from spec_slam.core.geometry import invert
from spec_slam.core.trajectory import corrected
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.tracking.tracker import Tracker

CAMERA = Camera(320, 240, 250.0, 250.0, 159.5, 119.5)


@dataclass
class Film:
    frames: list
    truth: Trajectory


@cache
def filmed(seed, glossy, frame_count, camera=CAMERA, rate_hz=15.0, **walk):
    recording = SimulatedRecording(room(seed, glossy), Walk(seed, **walk), frame_count, rate_hz, camera)
    return Film(list(recording.frames()), recording.truth())


class Run:
    def __init__(self, frames=(), config=None):
        config = config or Config()
        self.tracker, self.backend, self.results = Tracker(config), Backend(config), []
        self.feed(frames)

    def feed(self, frames):
        for frame in frames:
            self.results.append(result := self.tracker.track(frame))
            if result.keyframe is not None:
                self.tracker.apply(self.backend.process(result.keyframe))

    def trajectory(self):
        summary = self.backend.finish()
        return corrected([result.pose for result in self.results if result.pose], summary)[summary.main_submap]

    def live_errors_m(self, truth):
        """Of every pose that was reported as good, with no alignment but the first frame's."""
        poses = dict(zip(truth.stamps_ns.tolist(), truth.poses, strict=True))
        good = [(r.T_map_camera, poses[r.stamp_ns]) for r in self.results if r.T_map_camera is not None]
        T_world_map = good[0][1] @ invert(good[0][0])
        return np.array([np.linalg.norm((T_world_map @ ours - true)[:3, 3]) for ours, true in good])
