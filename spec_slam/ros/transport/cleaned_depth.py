"""Publishes depth without its false readings, on a thread of its own so that no pose waits for it."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from sensor_msgs.msg import CameraInfo, Image

from spec_slam.mappers.dense.depth import cleaned_depth_m
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.types.frame import Frame
from spec_slam.uncertainty.network import UncertaintyNetwork

_INTERVAL_S = 0.095


class CleanedDepth:
    def __init__(self, node: SlamNode) -> None:
        self._image = node.create_publisher(Image, topics.DEPTH, 1)
        self._info = node.create_publisher(CameraInfo, topics.DEPTH_INFO, 1)
        self._network, self.worker = UncertaintyNetwork(node.config.mask.weights), ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        self._offered_s = 0.0

    def offer(self, frame: Frame, camera_frame: str) -> None:
        if self._job and self._job.done():
            self._job.result()  # raises what it raised
            self._job = None
        is_due = not self._job and time.monotonic() - self._offered_s > _INTERVAL_S
        if is_due and frame.depth_m is not None and self._image.get_subscription_count():
            self._offered_s, self._job = time.monotonic(), self.worker.submit(self._publish, frame, camera_frame)

    def _publish(self, frame: Frame, camera_frame: str) -> None:
        head = convert.header(frame.depth_stamp_ns or frame.stamp_ns, camera_frame)
        self._info.publish(convert.camera_info(frame.camera, head))
        mask = self._network.predict(frame.image, frame.depth_m)
        self._image.publish(convert.image(cleaned_depth_m(frame, mask.layers), head))
