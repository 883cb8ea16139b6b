"""A TurtleBot-like robot in a simulated room, as a process: python turtlebot.py NAMESPACE RATE_HZ

Its camera publishes as realsense-ros does by default, with no DDS profile. Its wheels own odom, and are 2 % off.
"""

import os
import sys
import time
from dataclasses import replace
from threading import Thread

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_system_default
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Bool, Int32
from tf2_msgs.msg import TFMessage

from spec_slam import Camera
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist, transform
from spec_slam.ros import convert
from spec_slam.ros.nodes.base import LATCHED
from spec_slam.simulation.raycast import render
from spec_slam.simulation.recording import room
from spec_slam.simulation.rooms import surface_table
from spec_slam.simulation.scene import CYLINDER
from spec_slam.simulation.sensors import ColourSensor, DepthSensor, metered_exposure

RADIUS_M, PERSON_M = 0.7, 0.8
RENDERED = Camera(320, 180, 230.0, 230.0, 159.5, 89.5)  # and enlarged, since two cores must run all of this
SIZES = {"color/image_raw": (1280, 720), "depth/image_rect_raw": (848, 480)}
T_WORLD_START = from_twist(np.array([0, 0, 0, 0, -RADIUS_M, 0]))
TREE = (
    ("base_footprint", "base_link", from_twist(np.array([0, 0, 0, 0, 0, 0.06]))),
    ("base_link", "camera_link", from_twist(np.array([0, 0.1, 0, 0.08, 0, 0.5]))),
    ("camera_link", "camera_color_optical_frame", T_BODY_OPTICAL),
    ("camera_link", "camera_depth_optical_frame", T_BODY_OPTICAL),
)
T_BASE_CAMERA = TREE[0][2] @ TREE[1][2] @ T_BODY_OPTICAL


class Turtle:
    def __init__(self, namespace):
        self.node = node = rclpy.create_node("turtle", namespace=namespace)
        self.twist, self.state = np.zeros(6), (time.time_ns(), T_WORLD_START)
        self.T_odom_base = from_twist(np.array([0, 0, 1.0, 3, 4, 0]))
        self.scene = self.empty = room(2, glossy=False)
        self.is_filming = False
        self.tf, self.odometry = (
            node.create_publisher(TFMessage, "tf", 100),
            node.create_publisher(Odometry, "odom", 10),
        )
        self.truth, self.sent = node.create_publisher(Odometry, "truth", 10), node.create_publisher(Int32, "sent", 10)
        self.static = node.create_publisher(TFMessage, "tf_static", LATCHED)
        self.static.publish(convert.transforms(0, *TREE))
        node.create_subscription(Twist, "cmd_vel", self.drive, 1)
        node.create_subscription(Bool, "person", self.place_person, 1)
        node.create_subscription(Bool, "film", lambda message: setattr(self, "is_filming", message.data), LATCHED)
        node.create_timer(1 / 30, self.roll)

    def drive(self, command):
        self.twist = np.array([0, 0, command.angular.z, command.linear.x, 0, 0])

    def place_person(self, message):
        centre_m = transform(self.state[1], np.array([PERSON_M, 0, 0.85]))
        person = {"kind": CYLINDER, "centre_m": centre_m, "half_size_m": (0.18, 0.18, 0.85), "tint": 0.4}
        surfaces = np.concatenate([self.empty.surfaces, surface_table([person] * message.data)])
        self.scene = replace(self.empty, surfaces=surfaces)

    def roll(self):
        now_ns, (then_ns, T_world_base) = time.time_ns(), self.state
        step = self.twist * (now_ns - then_ns) * 1e-9
        self.state, self.T_odom_base = (
            (now_ns, T_world_base @ from_twist(step)),
            self.T_odom_base @ from_twist(1.02 * step),
        )
        self.tf.publish(
            convert.transforms(now_ns, ("odom", "base_footprint", self.T_odom_base), ("odom", "dock", np.eye(4)))
        )
        for publisher, pose in ((self.odometry, self.T_odom_base), (self.truth, self.state[1])):
            message = Odometry(header=convert.header(now_ns, "odom"), child_frame_id="base_footprint")
            message.pose.pose = convert.pose(pose)
            publisher.publish(message)

    def film(self, rate_hz):
        rclpy.init(context=(context := rclpy.Context()))  # a DDS participant of its own, as a driver has
        driver = rclpy.create_node("camera", namespace=self.node.get_namespace(), context=context)
        out = {
            topic: (
                driver.create_publisher(Image, f"camera/camera/{topic}", qos_profile_system_default),
                driver.create_publisher(CameraInfo, f"camera/camera/{topic.split('/')[0]}/camera_info", 10),
            )
            for topic in SIZES
        }
        rays, rng, colour, depth = RENDERED.pixel_rays(), np.random.default_rng(0), ColourSensor(), DepthSensor()
        exposure, count = metered_exposure(render(self.scene, rays, T_WORLD_START @ T_BASE_CAMERA)), 0
        self.node.get_logger().info("ready")
        while True:
            time.sleep(-time.time() % (1 / rate_hz))
            if not self.is_filming:
                continue
            now_ns, (then_ns, T_world_base) = time.time_ns(), self.state
            view = render(
                self.scene, rays, T_world_base @ from_twist(self.twist * (now_ns - then_ns) * 1e-9) @ T_BASE_CAMERA
            )
            images = (
                colour.capture(exposure * view.diffuse, rng),
                (1000 * depth.capture(view, exposure, rng)).astype(np.uint16),
            )
            for (topic, size), image, method in zip(
                SIZES.items(), images, (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT), strict=True
            ):
                head = convert.header(now_ns, f"camera_{topic.split('/')[0]}_optical_frame")
                out[topic][0].publish(convert.image(cv2.resize(image, size, interpolation=method), head))
                out[topic][1].publish(convert.camera_info(RENDERED.resized(*size), head))
            count += 1
            self.sent.publish(Int32(data=count))


if __name__ == "__main__":
    rclpy.init()
    turtle = Turtle(sys.argv[1])
    Thread(target=turtle.film, args=(float(sys.argv[2]),), daemon=True).start()
    try:
        rclpy.spin(turtle.node)
    except rclpy.executors.ExternalShutdownException:
        os._exit(0)
