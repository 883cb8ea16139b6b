"""Stands in for a camera's driver, and reads what the nodes answer."""

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger

from spec_slam.io.bags.ros_messages import stamp_of
from spec_slam.io.sync.transforms import pose_of
from spec_slam.ros import convert, topics
from writers import OPTICAL


def pose(message):
    return pose_of(message.pose.pose.position, message.pose.pose.orientation)


def links(messages, parent, child):
    found = [link for message in messages for link in message.transforms]
    found = [link for link in found if (link.header.frame_id, link.child_frame_id) == (parent, child)]
    return [pose_of(link.transform.translation, link.transform.rotation) for link in found]


class Driver:
    """Publishes frames as a camera's driver would, each until its odometry has come."""

    def __init__(self, graph, qos=5, prefix=topics.CAMERA_PREFIX):
        kinds = {"colour": Image, "depth": Image, "colour_info": CameraInfo}
        self.publishers = {
            role: graph.probe.create_publisher(kind, topics.CAMERA[role].replace(topics.CAMERA_PREFIX, prefix), qos)
            for role, kind in kinds.items()
        }
        self.frame_id = OPTICAL
        self.graph, self.odometry = graph, graph.listen(Odometry, topics.ODOM)

    def publish(self, frame):
        head = convert.header(frame.stamp_ns, self.frame_id)
        self.publishers["colour_info"].publish(convert.camera_info(frame.camera, head))
        self.publishers["colour"].publish(convert.image(frame.image, head))
        self.publishers["depth"].publish(convert.image((1000 * frame.depth_m).round().astype(np.uint16), head))

    def play(self, frames):
        self.graph.until(lambda: self.graph.probe.count_publishers(topics.ODOM))
        for frame in frames:
            timer = self.graph.probe.create_timer(1.0, lambda frame=frame: self.publish(frame))
            self.publish(frame)
            self.graph.until(lambda frame=frame: self.odometry and stamp_of(self.odometry[-1]) == frame.stamp_ns)
            self.graph.probe.destroy_timer(timer)


def call(graph, name, kind=Trigger, **fields):
    client = graph.probe.create_client(kind, name if "/" in name else f"spec_slam/{name}")
    graph.until(client.service_is_ready)
    answer = client.call_async(kind.Request(**fields))
    graph.until(answer.done)
    graph.probe.destroy_client(client)
    return answer.result()


def until_caught_up(graph):
    """Waits for two reports, since the first may have been made before this call."""

    def is_idle(status):
        return "answer" not in status.message and any(
            (x.key, x.value) == ("keyframes_waiting", "0") for x in status.values
        )

    reports = graph.heard[topics.DIAGNOSTICS]
    reports.clear()
    graph.until(lambda: sum(is_idle(report.status[0]) for report in reports) >= 2)


def figures(reports):
    statuses = [report.status[0] for report in reports if "tracker" in report.status[0].name]
    return {pair.key: pair.value for pair in statuses[-1].values} if statuses else {}
