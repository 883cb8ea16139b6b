import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, Imu

from driver import pose
from gopro_clips import write_clip, write_lens
from scenes import CAMERA, with_rig
from software_camera import SoftwareCamera
from spec_slam import Trajectory
from spec_slam.config import GoProConfig
from spec_slam.geometry.poses import T_BODY_OPTICAL
from spec_slam.io.bags.ros_messages import image_of, stamp_of
from spec_slam.io.gopro.live import _start_webcam
from spec_slam.ros import topics


def test_the_realsense_node_feeds_the_tracker_as_realsense_ros_would(graph, tmp_path):
    film = with_rig("rgbd", 30, has_imu=True)
    odometry, readings = graph.listen(Odometry, topics.ODOM), graph.listen(Imu, topics.CAMERA["imu"])
    reports = graph.listen(DiagnosticArray, topics.DIAGNOSTICS)
    graph.start("tracker")
    graph.until(lambda: len(reports) > 1)
    graph.start(
        "realsense",
        {"realsense.path": SoftwareCamera(CAMERA).record(tmp_path / "walk.db3", film.frames), "replay.wait": True},
    )
    assert graph.ended("realsense") == 0
    assert (odometry[-1].child_frame_id, readings[-1].header.frame_id) == ("camera_link", "camera_imu_optical_frame")
    assert len(odometry) == 30
    assert (
        Trajectory.of([(stamp_of(each), pose(each) @ T_BODY_OPTICAL) for each in odometry]).error_m(film.truth) < 0.01
    )


def test_the_realsense_node_waits_for_a_camera(graph):
    graph.start("realsense", {"realsense.serial": "_none"})
    graph.until(lambda: "no RealSense" in graph.log("realsense"))
    graph.stop("realsense")


class Webcam(ThreadingHTTPServer):
    """Open GoPro's webcam mode, on loopback."""

    def __init__(self, stream):
        super().__init__(("127.0.0.1", 0), Commands)
        self.stream, self.calls, self.port = stream, [], None
        for job in (self.serve_forever, self.send):
            threading.Thread(target=job, daemon=True).start()

    def send(self):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as out:
            while self.stream:
                stream = self.stream
                for at in range(0, len(stream), 1316):
                    if port := self.port:
                        out.sendto(stream[at : at + 1316], ("127.0.0.1", port))
                    time.sleep(2.0 * 1316 / len(stream))


class Commands(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(self.path)
        if "webcam" in self.path:
            self.server.port = int(self.path.partition("port=")[2] or 0)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"status": 2, "error": 0}')


@pytest.fixture
def webcam(walk, tmp_path):
    server = Webcam(write_clip(tmp_path / "live.ts", walk.frames[:30]).read_bytes())
    yield server
    server.stream = b""
    server.shutdown()
    server.server_close()


def test_webcam_mode_is_started_resumed_and_stopped(graph, walk, webcam, tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    images, infos = graph.listen(Image, topics.CAMERA["colour"]), graph.listen(CameraInfo, topics.CAMERA["colour_info"])
    lens = write_lens(tmp_path / "lens.yaml", CAMERA)
    graph.start(
        "gopro", {"gopro.address": f"127.0.0.1:{webcam.server_port}", "gopro.port": port, "input.calibration": lens}
    )
    graph.until(lambda: len(images) > 10 and infos)
    assert min(np.abs(image_of(images[-1], "") - frame.image.astype(float)).mean() for frame in walk.frames[:30]) < 4
    assert infos[0].k[0] == 250
    webcam.port = None  # as when the cable is pulled
    graph.until(lambda: "trying again" in graph.log("gopro"))
    count = len(images)
    graph.until(lambda: len(images) > count + 10)
    graph.stop("gopro")
    assert (np.diff([stamp_of(image) for image in images]) > 0).all()
    assert webcam.calls[0] == "/gopro/camera/control/wired_usb?p=0"
    assert webcam.calls[-1] == "/gopro/webcam/stop"


def test_the_default_port_is_not_sent(webcam):
    with ExitStack() as stack:
        _start_webcam(GoProConfig(address=f"127.0.0.1:{webcam.server_port}"), stack)
    assert "/gopro/webcam/start?res=7&fov=0" in webcam.calls
