"""The `objects` node: snapshots in; objects and people out, to the back end."""

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from spec_slam.errors import InputError
from spec_slam.io.bags.ros_messages import labels_of, stamp_of
from spec_slam.mappers.objects.masks import MaskBuffer
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.mappers.reconstruction import load_detector
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import BACKLOG
from spec_slam.ros.nodes.mapper import MapperNode
from spec_slam.ros.transport.envelope import packed


class ObjectsNode(MapperNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = self.config.objects
        self._masks = MaskBuffer(settings.classes) if settings.classes else None
        self._detect = load_detector(self.config, threads=1) if settings.enabled and not self._masks else None
        if not (settings.enabled and (self._masks or self._detect)):
            self.stopping.set()
            return
        from spec_slam.mappers.objects.mapper import ObjectMapper

        self.begin()
        self._mapper = ObjectMapper(settings, self.cache)
        self._examinations = self.create_publisher(UInt8MultiArray, topics.EXAMINATIONS, BACKLOG)
        self._reports = self.create_publisher(UInt8MultiArray, topics.REPORTS, BACKLOG)
        if self._masks:
            self.create_subscription(Image, topics.MASKS, self._on_mask, qos_profile_sensor_data)
        self.work_on(self.map_all)

    def step(self) -> dict[str, object]:
        """The newest snapshot comes first, so one that is behind skips the others until it has time for them."""
        waiting = [key for key in self.cache.poses if key in self.cache.snapshots and key not in self.cache.examined]
        ready = next(((key, found) for key in waiting[::-1] if (found := self._detections(key)) is not None), None)
        if ready:
            self._examinations.publish(packed(self._mapper.examine(*ready)))
        if report := next(self._mapper.reports(final=not ready), None):
            self._reports.publish(packed(report))
        return {"snapshots_waiting": len(waiting)}

    def _detections(self, key: int) -> list[Detection] | None:
        snapshot = self.cache.snapshots[key]
        if self._detect:
            return list(self._detect(snapshot.rgb(halved=False)))
        return self._masks.detections(snapshot) if self._masks else None

    def _on_mask(self, message: Image) -> None:
        assert self._masks is not None
        try:
            self._masks.add(stamp_of(message), labels_of(message, topics.MASKS))
        except InputError as error:
            self.get_logger().error(str(error), throttle_duration_sec=5)
