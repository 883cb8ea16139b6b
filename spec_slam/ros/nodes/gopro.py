"""The `gopro` node: a GoPro's live video, or one of its files."""

from pathlib import Path

from spec_slam.config import MONO
from spec_slam.geometry.poses import T_BODY_OPTICAL
from spec_slam.io.calibration import given_calibration
from spec_slam.io.gopro.live import live_frames
from spec_slam.io.gopro.video import require_calibration
from spec_slam.io.recognise import open_recording
from spec_slam.ros.nodes.base import CameraNode
from spec_slam.ros.nodes.player import Player
from spec_slam.ros.transport.camera_output import LINK_FRAME, CameraOutput


class GoproNode(CameraNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        source = self.config.gopro.source
        if source and "://" not in source and not source.startswith("/dev/"):
            self.work_on(Player(self, open_recording(Path(source), self.config), LINK_FRAME).play)
            return
        self._calibration = require_calibration(given_calibration(self.config.input), "the GoPro")
        self._camera = CameraOutput(self, MONO, has_imu=False, is_live=True)
        self._camera.mount(LINK_FRAME, self._camera.frame_id, T_BODY_OPTICAL)
        self.work_on(self._stream)

    def _stream(self) -> None:
        for frame in live_frames(self.config.gopro, self._calibration, self.stopping):
            self._camera.publish(frame)
