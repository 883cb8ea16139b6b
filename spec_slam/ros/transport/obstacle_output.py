"""What a costmap needs of each view: cleaned depth, obstacles and a scan. It runs on a thread of its own."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from tf2_msgs.msg import TFMessage

from spec_slam.errors import InputError
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.snapshots import take_snapshot
from spec_slam.geometry.poses import Array, invert, make_pose, transform
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.sync.assembler import Assembler, Capture
from spec_slam.io.sync.robot import Robot
from spec_slam.mappers.dense.depth import cleaned_depth_m
from spec_slam.mappers.dense.obstacles import BEARING_STEP_RAD, RANGE_M, find_obstacles
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED, SlamNode
from spec_slam.types.frame import Frame, is_above_floor
from spec_slam.types.segments import no_segments
from spec_slam.uncertainty.network import UncertaintyNetwork

_SCAN_INTERVAL_NS, _DEPTH_INTERVAL_S = 55_000_000, 0.095  # a scan for every second frame at 30 Hz
_SCAN_FRAME = "spec_slam_scan"
_SCAN_HEIGHT_M = 0.3  # costmaps drop what lies beneath z = 0, so the scan must stay clear of that


class ObstacleOutput:
    def __init__(self, node: SlamNode, robot: Robot) -> None:
        self._node, self._robot = node, robot
        self._image = node.create_publisher(Image, topics.DEPTH, 1)
        self._info = node.create_publisher(CameraInfo, topics.DEPTH_INFO, 1)
        self._scan = node.create_publisher(LaserScan, topics.SCAN, 5)
        self._cloud = node.create_publisher(PointCloud2, topics.OBSTACLES, 5)
        self._static = node.create_publisher(TFMessage, topics.TF_STATIC, LATCHED)
        self._network, self.worker = UncertaintyNetwork(node.config.mask.weights), ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []
        self._scanned_ns, self._cleaned_s = 0, 0.0
        self._origin_m: Array | None = None
        self._reflectors = no_segments()

    def offer(self, assembler: Assembler, capture: Capture) -> None:
        """As it arrives, so that a slow keyframe delays no scan. At most one waits, and a newer one replaces it."""
        for job in [job for job in self._jobs if job.done()]:
            self._jobs.remove(job)
            job.result()  # raises what it raised
        stamp_ns, is_watched = (
            stamp_of(capture.image),
            any(each.get_subscription_count() for each in (self._scan, self._cloud)),
        )
        scans = is_watched and abs(stamp_ns - self._scanned_ns) > _SCAN_INTERVAL_NS
        cleans = time.monotonic() - self._cleaned_s > _DEPTH_INTERVAL_S and self._image.get_subscription_count() > 0
        if scans or cleans:
            self._scanned_ns = stamp_ns if scans else self._scanned_ns
            self._cleaned_s = time.monotonic() if cleans else self._cleaned_s
            self._jobs = [job for job in self._jobs if not job.cancel()]
            self._jobs.append(self.worker.submit(self._publish, assembler, capture, scans, cleans))

    def place(self, reflectors: Array, T_map_camera: Array | None, frame: Frame) -> None:
        """The map's mirrors and panes join the scans that follow, as long as the robot knows its place."""
        placed = reflectors[:0]
        if T_map_camera is not None and frame.T_base_camera is not None:
            placed = reflectors.copy()
            placed["ends_m"] = transform(frame.T_base_camera @ invert(T_map_camera), placed["ends_m"])
        self._reflectors = placed

    def _can_scan(self, frame: Frame) -> bool:
        """Without depth there is no scan, rather than an empty one, so that a collision monitor stops the robot."""
        if not is_above_floor(frame.T_base_camera):
            self._node.report_fault("the obstacle scan needs the camera's height above the robot's base, from tf")
        elif frame.depth_m is None and frame.right is None:
            self._node.report_fault("the obstacle scan needs depth or a stereo pair")
        else:
            return frame.depth_m is None or bool((frame.depth_m[::4, ::4] > 0).any())
        return False

    def _publish(self, assembler: Assembler, capture: Capture, scans: bool, cleans: bool) -> None:
        try:
            frame = assembler.view(capture)
        except InputError:
            return  # the tracker reports it
        prepared = PreparedFrame(frame, self._network, SensorNoise(), self._node.config.tracking.max_depth_m)
        stamp_ns = frame.depth_stamp_ns or frame.stamp_ns
        if scans and self._can_scan(frame):
            self._publish_obstacles(prepared, stamp_ns)
        if cleans and frame.depth_m is not None:
            head = convert.header(stamp_ns, capture.image.header.frame_id)
            self._info.publish(convert.camera_info(frame.camera, head))
            self._image.publish(convert.image(cleaned_depth_m(frame, prepared.mask.layers), head))

    def _publish_obstacles(self, prepared: PreparedFrame, stamp_ns: int) -> None:
        T_base_camera, base_frame = prepared.frame.T_base_camera, self._robot.floor_frame()
        assert T_base_camera is not None
        if self._origin_m is None:
            self._origin_m = np.append(T_base_camera[:2, 3], _SCAN_HEIGHT_M)
            self._static.publish(convert.transforms(0, (base_frame, _SCAN_FRAME, make_pose(np.eye(3), self._origin_m))))
        snapshot = take_snapshot(prepared)
        obstacles = find_obstacles(
            snapshot, T_base_camera @ snapshot.T_keyframe_camera, self._node.config.dense, self._reflectors
        )
        ranges_m, head = obstacles.ranges_m(self._origin_m), convert.header(stamp_ns, _SCAN_FRAME)
        self._scan.publish(convert.laser_scan(ranges_m, BEARING_STEP_RAD, RANGE_M, head))
        if self._cloud.get_subscription_count():
            self._cloud.publish(convert.cloud(head, obstacles.thinned() - self._origin_m))
