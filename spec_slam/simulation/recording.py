"""A walk through a simulated room, as a recording with known poses."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spec_slam.config import RGBD, STEREO
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, make_pose
from spec_slam.io.recording import Recording
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import render
from spec_slam.simulation.rooms import furnish, with_polished_floor
from spec_slam.simulation.scene import Scene
from spec_slam.simulation.sensors import ColourSensor, DepthSensor, metered_exposure
from spec_slam.simulation.textures import make_atlas
from spec_slam.types.frame import Frame, RightImage
from spec_slam.types.imu import Imu
from spec_slam.types.trajectory import Trajectory

START_NS = 1_700_000_000_000_000_000
_EXPOSURE_RATE = 0.15


def room(seed: int, glossy: bool) -> Scene:
    rng = np.random.default_rng(seed)
    scene = furnish(rng, make_atlas(rng, 12), gloss=1.0 * glossy)
    return with_polished_floor(scene) if glossy else scene


@dataclass
class SimulatedRecording(Recording):
    scene: Scene
    walk: Walk = field(default_factory=Walk)
    frame_count: int = 200
    rate_hz: float = 15.0
    camera: Camera = field(default_factory=lambda: Camera(424, 240, 300.0, 300.0, 211.5, 119.5))
    name: str = "simulation"
    sensor: str = RGBD
    has_imu: bool = False
    T_left_right: Array = field(default_factory=lambda: make_pose(np.eye(3), [0.1, 0, 0]))
    readout_s: float = 0.0
    T_base_camera: Array | None = None

    def truth(self) -> Trajectory:
        times_s = np.arange(self.frame_count) / self.rate_hz
        return Trajectory.of([(START_NS + round(1e9 * time_s), self.walk.pose(time_s)) for time_s in times_s])

    def frames(self) -> Iterator[Frame]:
        rng, rays = np.random.default_rng(self.walk.seed), self.camera.pixel_rays()
        readings = self.walk.imu(self.frame_count / self.rate_hz) if self.has_imu else np.zeros((0, 7))
        colour, depth, exposure = ColourSensor(), DepthSensor(), 0.0
        for index in range(self.frame_count):
            time_s = index / self.rate_hz
            poses, scene = self._row_poses(time_s), self.scene.at(time_s)
            views = [render(scene, rays, poses)]
            if self.sensor == STEREO:
                views.append(render(scene, rays, poses @ self.T_left_right))
            metered = metered_exposure(views[0])
            exposure = exposure * (metered / exposure) ** _EXPOSURE_RATE if exposure else metered
            images = [colour.capture(colour.spread(exposure * (view.diffuse + view.specular)), rng) for view in views]
            recent = readings[np.ceil(readings[:, 0] * self.rate_hz - 1e-6) == index]
            recent[:, 0] += START_NS // 10**9
            yield Frame(
                START_NS + round(1e9 * time_s),
                images[0],
                depth.capture(views[0], exposure, rng) if self.sensor == RGBD else None,
                self.camera,
                right=RightImage(images[1], self.camera, self.T_left_right) if self.sensor == STEREO else None,
                imu=Imu(recent, np.eye(4)) if self.has_imu else None,
                T_base_camera=self.T_base_camera,
            )

    def _row_poses(self, time_s: float) -> Array:
        top, middle, bottom = (self.walk.pose(time_s + phase * self.readout_s) for phase in (-0.5, 0, 0.5))
        # Entry by entry, which over so short a turn is as good as exact.
        return middle + np.linspace(-0.5, 0.5, self.camera.height)[:, None, None] * (bottom - top)


def demo_recording() -> SimulatedRecording:
    return SimulatedRecording(room(seed=3, glossy=True), Walk(seed=3))
