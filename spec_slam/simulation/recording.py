"""A walk through a simulated room, as a recording with known poses."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spec_slam.core.camera import Camera
from spec_slam.core.frame import Frame
from spec_slam.core.recording import Recording
from spec_slam.core.trajectory import Trajectory
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import pixel_rays, render
from spec_slam.simulation.rooms import furnish, with_polished_floor
from spec_slam.simulation.scene import Scene
from spec_slam.simulation.sensors import ColourSensor, DepthSensor, metered_exposure
from spec_slam.simulation.textures import make_atlas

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

    def truth(self) -> Trajectory:
        times_s = np.arange(self.frame_count) / self.rate_hz
        return Trajectory.of([(START_NS + round(1e9 * time_s), self.walk.pose(time_s)) for time_s in times_s])

    def frames(self) -> Iterator[Frame]:
        rng, rays, truth = np.random.default_rng(self.walk.seed), pixel_rays(self.camera), self.truth()
        colour, depth, exposure = ColourSensor(), DepthSensor(), None
        for stamp_ns, pose in zip(truth.stamps_ns.tolist(), truth.poses, strict=True):
            layers = render(self.scene, rays, pose)
            metered = metered_exposure(layers)
            exposure = metered if exposure is None else exposure * (metered / exposure) ** _EXPOSURE_RATE
            image = colour.capture(colour.spread(exposure * (layers.diffuse + layers.specular)), rng)
            yield Frame(stamp_ns, image, depth.capture(layers, exposure, rng), self.camera)


def demo_recording() -> SimulatedRecording:
    return SimulatedRecording(room(seed=1, glossy=True), Walk(seed=1, look_down_rad=0.4))
