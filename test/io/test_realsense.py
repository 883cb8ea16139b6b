import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pyrealsense2 as rs
import pytest

from scenes import CAMERA, DEPTH_CAMERA, T_COLOUR_DEPTH, Run, unaligned, with_rig
from software_camera import T_COLOUR_IMU, SoftwareCamera
from spec_slam import Config, open_recording
from spec_slam.io.realsense import live as realsense_live

SMALL = Config().updated({"realsense.width": 320, "realsense.height": 240, "realsense.fps": 15})


def test_a_recording_gives_registered_depth_and_every_imu_sample(tmp_path):
    film = with_rig("rgbd", 30, has_imu=True)
    camera = SoftwareCamera(CAMERA, depth_camera=DEPTH_CAMERA, T_colour_depth=T_COLOUR_DEPTH)
    frames = list(open_recording(camera.record(tmp_path / "walk.db3", unaligned(film))).frames())
    assert [frame.stamp_ns for frame in frames] == pytest.approx([frame.stamp_ns for frame in film.frames], abs=2000)
    assert frames[0].camera == CAMERA
    assert frames[0].imu.T_camera_imu == pytest.approx(T_COLOUR_IMU, abs=1e-5)
    read, written = (np.concatenate([frame.imu.in_camera_axes() for frame in each]) for each in (frames, film.frames))
    assert len(read) > len(written) - 15
    assert read == pytest.approx(written[: len(read)], abs=1e-3)
    assert Run(frames).trajectory().error_m(film.truth) < 0.007


def test_a_real_recording_in_the_older_format(real_data):
    recording = open_recording(real_data / "bags/single_depth_color_640x480.bag")
    assert [frame.image.shape for frame in recording.frames()] == [(480, 640, 3)]
    assert {name: len(stamps_ns) for name, stamps_ns in recording.streams().items()} == {"color": 1, "depth": 2}


class Live:
    def __init__(self, config):
        self.plugged, self.frames, self.stopping = [], [], Event()
        stream = realsense_live.live_frames(self.plugged.copy, config, self.stopping)
        self.job = ThreadPoolExecutor(1).submit(lambda: [self.frames.append(frame) for _, frame in stream])

    def until(self, condition, meanwhile=lambda: None):
        deadline_s = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline_s
            assert not self.job.done(), self.job.result()
            meanwhile()
            time.sleep(0.05)


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(realsense_live, "_SILENCE_S", 0.5)
    monkeypatch.setattr(realsense_live, "_RETRY_S", 0.05)
    started = []
    yield lambda config: started.append(Live(config)) or started[-1]
    started[0].stopping.set()
    started[0].job.result()


def test_the_camera_is_awaited_and_found_again(live, walk, caplog):
    driver = live(SMALL)
    driver.until(lambda: "no RealSense is plugged in" in caplog.text)
    camera = SoftwareCamera(CAMERA, usb="2.1")
    driver.plugged.append(camera.device)
    driver.until(lambda: driver.frames, lambda: camera.feed(walk.frames[0]))
    assert "USB 2" in caplog.text
    driver.plugged.clear()
    driver.until(lambda: "is it unplugged" in caplog.text)
    camera = SoftwareCamera(CAMERA)
    driver.plugged.append(camera.device)
    driver.until(lambda: (driver.frames[-1].image == walk.frames[9].image).all(), lambda: camera.feed(walk.frames[9]))


def test_the_serial_number_selects_and_stereo_turns_the_emitter_off(live, caplog):
    driver, frame = (
        live(SMALL.updated({"realsense.serial": "_222", "input.sensor": "stereo"})),
        with_rig("stereo", 3).frames[0],
    )
    other, wanted = SoftwareCamera(CAMERA, serial="111"), SoftwareCamera(CAMERA, serial="222")
    driver.plugged.append(other.device)
    driver.until(lambda: "there are 111" in caplog.text)
    driver.plugged.append(wanted.device)
    driver.until(lambda: driver.frames and driver.frames[-1].right, lambda: wanted.feed(frame))
    assert driver.frames[-1].right.T_left_right == pytest.approx(frame.right.T_left_right, abs=1e-6)
    assert [each.sensors["Stereo Module"].get_option(rs.option.emitter_enabled) for each in (other, wanted)] == [1, 0]


def test_a_missing_mode_and_missing_permissions_are_explained(live, tmp_path, monkeypatch, caplog):
    (tmp_path / "2-1").mkdir()
    (tmp_path / "2-1/product").write_text("Intel(R) RealSense(TM) Depth Camera 435i")
    monkeypatch.setattr(realsense_live, "_USB_DEVICES", tmp_path)
    driver = live(Config())
    driver.until(lambda: "udev rules" in caplog.text)
    camera = SoftwareCamera(CAMERA)
    driver.plugged.append(camera.device)
    driver.until(lambda: "its modes are 320x240@15" in caplog.text)


def test_an_imu_that_cannot_be_opened_is_left_out(live, walk, caplog):
    driver, camera = live(SMALL), SoftwareCamera(CAMERA)
    sensor, profile = camera.streams["gyro"]
    sensor.open(profile)  # so the SDK refuses to open it again
    driver.plugged.append(camera.device)
    driver.until(lambda: driver.frames, lambda: camera.feed(walk.frames[0]))
    assert driver.frames[0].imu is None
    assert "IMU cannot be opened" in caplog.text


def test_colour_that_stops_while_depth_goes_on_is_reopened_and_then_reset(live, walk, caplog):
    class Watched:
        resets = 0

        def __getattr__(self, name):
            return getattr(camera.device, name)

        def hardware_reset(self):
            self.resets += 1

    driver, camera, device = live(SMALL), SoftwareCamera(CAMERA), Watched()
    driver.plugged.append(device)
    driver.until(lambda: driver.frames, lambda: camera.feed(walk.frames[0]))
    driver.until(lambda: "sends no color images" in caplog.text, lambda: camera.feed(walk.frames[1], skip="colour"))
    assert not device.resets
    driver.until(lambda: device.resets, lambda: camera.feed(walk.frames[1], skip="colour"))
    driver.until(lambda: (driver.frames[-1].image == walk.frames[9].image).all(), lambda: camera.feed(walk.frames[9]))
