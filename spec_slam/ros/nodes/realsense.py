"""The `realsense` node: a RealSense camera, or a recording by its SDK."""

from spec_slam.config import RGBD
from spec_slam.io.realsense.device import local_context
from spec_slam.io.realsense.live import live_frames
from spec_slam.io.recognise import open_recording
from spec_slam.ros.nodes.base import CameraNode
from spec_slam.ros.nodes.player import Player
from spec_slam.ros.transport.camera_output import LINK_FRAME, CameraOutput


class RealsenseNode(CameraNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if self.config.realsense.path:
            self.work_on(Player(self, open_recording(self.config.realsense.path, self.config), LINK_FRAME).play)
            return
        self._camera = CameraOutput(self, self.config.input.sensor or RGBD, self.config.input.imu, is_live=True)
        self.work_on(self._stream)

    def _stream(self) -> None:
        mounted = None
        for device, frame in live_frames(local_context().query_devices, self.config, self.stopping):
            if device is not mounted:
                self._camera.mount(LINK_FRAME, self._camera.frame_id, (mounted := device).T_link_camera())
            self._camera.publish(frame)
