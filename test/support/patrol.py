"""Drives the simulated TurtleBot round a circle in the map, by what the nodes publish, and stops it for a person."""

import sys
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import Bool, Int32, String
from tf2_msgs.msg import TFMessage

import turtlebot
from driver import figures, pose
from spec_slam.geometry.poses import invert, transform
from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.sync.transforms import TransformBuffer
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import BACKLOG, LATCHED

SPEED_M_S = 0.25


class Patrol:
    def __init__(self, graph, rate_hz=15, buffer=None):
        self.graph, probe, self.buffer = graph, graph.probe, buffer or TransformBuffer()
        graph.run("turtlebot", [sys.executable, turtlebot.__file__, graph.namespace, str(rate_hz)])
        self.commands, self.person = (
            probe.create_publisher(Twist, "cmd_vel", 1),
            probe.create_publisher(Bool, "person", 1),
        )
        self.film = probe.create_publisher(Bool, "film", LATCHED)
        self.reports, self.states = (
            graph.listen(DiagnosticArray, topics.DIAGNOSTICS),
            graph.listen(String, topics.STATE, LATCHED),
        )
        self.truth, self.sent = graph.listen(Odometry, "truth"), graph.listen(Int32, "sent")
        self.clouds = graph.listen(PointCloud2, topics.OBSTACLES, qos_profile_sensor_data)
        probe.create_subscription(TFMessage, topics.TF, self.buffer.add, 100)
        probe.create_subscription(TFMessage, topics.TF_STATIC, self.buffer.add_static, BACKLOG)
        probe.create_subscription(LaserScan, topics.SCAN, self._on_scan, qos_profile_sensor_data)
        self.scans_s, self.ahead_m, self.errors_m, self.failed_lookups, self.reactions_s = [], np.inf, [], 0, []

    def start(self):
        self.graph.until(lambda: figures(self.reports) and self.truth and "ready" in self.graph.log("turtlebot"))
        self.graph.idle(1)
        self.film.publish(Bool(data=True))
        self.graph.until(lambda: self.buffer.between("map", "base_footprint", stamp_of(self.truth[-2])) is not None)

    def drive(self, seconds, speed_m_s=SPEED_M_S):
        """Pure pursuit. The map starts at the robot, so the circle's centre is to its left."""
        end_s, centre_m = time.monotonic() + seconds, np.array([0, turtlebot.RADIUS_M, 0])
        while time.monotonic() < end_s:
            truth = self.truth[-1]
            self.graph.idle(0.05)  # as a listener would wait for the wheels' transform
            if (T_map_base := self.buffer.between("map", "base_footprint", stamp_of(truth))) is None:
                self.failed_lookups += 1
                continue
            self.errors_m.append(np.linalg.norm((turtlebot.T_WORLD_START @ T_map_base - pose(truth))[:3, 3]))
            x, y, _ = T_map_base[:3, 3] - centre_m
            bearing = np.arctan2(y, x) + 0.6
            x, y, _ = transform(
                invert(T_map_base), centre_m + turtlebot.RADIUS_M * np.array([np.cos(bearing), np.sin(bearing), 0])
            )
            command = Twist()
            command.linear.x = speed_m_s * (self.ahead_m > 0.3)
            command.angular.z = float(command.linear.x * 2 * y / (x * x + y * y))
            self.commands.publish(command)

    def meet_person(self):
        """Notes how long it takes until the scan has the person: by the scan's stamp, and by its arrival."""
        self.drive(1.0, speed_m_s=0.0)
        assert self.ahead_m > turtlebot.PERSON_M
        self.person.publish(Bool(data=True))
        began_s, began_ns = time.monotonic(), time.time_ns()
        self.graph.until(lambda: self.ahead_m < turtlebot.PERSON_M, 5)
        self.reactions_s.append((1e-9 * (self.scan_ns - began_ns), self.scans_s[-1] - began_s))
        self.drive(1.0, speed_m_s=0.0)
        self.person.publish(Bool(data=False))
        self.drive(0.5, speed_m_s=0.0)

    def end(self):
        """The camera stops, and the wheels go on. Gives the share of the images that arrived."""
        self.film.publish(Bool(data=False))
        self.drive(2.5, speed_m_s=0.0)
        counts = {name: int(figures(self.reports)[name]) for name in ("frames", "dropped_late", "lost_in_transport")}
        return (
            min(counts["frames"] + counts["dropped_late"], self.sent[-1].data - counts["lost_in_transport"])
            / self.sent[-1].data
        )

    def _on_scan(self, scan):
        bearings = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        self.ahead_m = float(np.fmin.reduce(np.array(scan.ranges)[np.abs(bearings) < 0.1], initial=np.inf))
        self.scans_s.append(time.monotonic())
        self.scan_ns = stamp_of(scan)
