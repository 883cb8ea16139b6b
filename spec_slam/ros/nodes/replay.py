"""The `replay` node: plays any recording on the camera's topics."""

from spec_slam.config import MONO, Config
from spec_slam.errors import ConfigError
from spec_slam.io.recognise import open_recording
from spec_slam.io.recording import Recording
from spec_slam.ros.nodes.base import CameraNode
from spec_slam.ros.nodes.player import Player
from spec_slam.session.survey import calibrated
from spec_slam.simulation.recording import demo_recording


class ReplayNode(CameraNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.work_on(Player(self, _open(self.config), self.config.ros.base_frame).play)


def _open(config: Config) -> Recording:
    if not config.replay.path:
        raise ConfigError("replay.path is empty; give a recording, or demo, as input:=PATH")
    if config.replay.path == "demo":
        return demo_recording()
    recording = open_recording(config.replay.path, config)
    if recording.sensor == MONO != config.input.sensor:
        raise ConfigError(f"{recording.name} has a single camera; say so with sensor:=mono")
    return calibrated(recording, config) if recording.sensor == MONO else recording
