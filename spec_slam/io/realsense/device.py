"""Frames from a RealSense device, live or recorded, through Intel's SDK."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from threading import Event
from typing import Any

import cv2
import numpy as np
import pyrealsense2 as rs

from spec_slam.config import MONO, RGBD, STEREO, Config
from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import T_BODY_OPTICAL, Array, make_pose
from spec_slam.io.calibration import Calibration
from spec_slam.io.recording import choose_sensor
from spec_slam.io.sync.imu_feed import ImuFeed, ImuUniter
from spec_slam.io.sync.pairing import Pairer
from spec_slam.io.sync.registration import Registration
from spec_slam.types.frame import Frame, RightImage
from spec_slam.types.imu import Imu

_log = logging.getLogger(__name__)

_IMU_HINT = "install librealsense's udev rules; in Docker, also pass the iio or hidraw devices"
_COLOUR = (rs.stream.color, 0)
_DEPTH = (rs.stream.depth, 0)
_LEFT = (rs.stream.infrared, 1)
_RIGHT = (rs.stream.infrared, 2)
_GYRO, _ACCEL = (rs.stream.gyro, 0), (rs.stream.accel, 0)
_RIGS = {RGBD: (_COLOUR, _DEPTH), STEREO: (_LEFT, _RIGHT), MONO: (_COLOUR,)}
_FORMATS = (rs.format.rgb8, rs.format.bgr8, rs.format.z16, rs.format.y8, rs.format.motion_xyz32f)
_IMU_HZ = 200
_PATIENCE_NS = 200_000_000
_QUEUE = 100


def local_context() -> Any:
    return rs.context({"dds": {"enabled": False}})  # no search for cameras on the network


class RealSense:
    def __init__(self, device: Any, config: Config) -> None:
        self._device, self._is_live = device, not device.is_playback()
        offered = [
            (sensor, each)
            for sensor in device.query_sensors()
            for each in sensor.get_stream_profiles()
            if each.format() in _FORMATS
        ]
        wanted = config.realsense
        if self._is_live:
            offered = [
                (sensor, each)
                for sensor, each in offered
                if _mode(each) in (None, (wanted.width, wanted.height, wanted.fps))
            ]
        # IMU rates differ between units.
        ranked = sorted(
            offered, key=lambda pair: (abs(pair[1].fps() - _IMU_HZ), _FORMATS.index(pair[1].format())), reverse=True
        )
        self._streams = {_key(each): (sensor, each) for sensor, each in ranked}
        rigs = [sensor for sensor, keys in _RIGS.items() if self._streams.keys() >= set(keys)]
        if not rigs or (self._is_live and (config.input.sensor or RGBD) not in rigs):
            modes = {_mode(each) for sensor in device.query_sensors() for each in sensor.get_stream_profiles()}
            listed = ", ".join("{}x{}@{}".format(*mode) for mode in sorted(filter(None, modes)))
            raise InputError(
                f"the camera lacks the streams at {wanted.width}x{wanted.height}@{wanted.fps}; its modes are {listed}"
            )
        self.sensor = choose_sensor(config.input.sensor, rigs, "the RealSense")
        self.has_imu = config.input.imu and self._streams.keys() >= {_GYRO, _ACCEL}
        self._images = _RIGS[self.sensor]
        self._cameras = [_camera(self._streams[key][1]) for key in self._images]
        self.frame_rate = self._streams[self._images[0]][1].fps()
        self._clock_ns: int | None = None
        self.silent = ""
        """The stream that was heard least lately, once `frames` has ended."""

    def T_link_camera(self) -> Array:
        """As in realsense-ros, `camera_link` is at the depth sensor."""
        origin = next(key for key in (_DEPTH, _LEFT, _COLOUR) if key in self._streams)
        return T_BODY_OPTICAL @ np.linalg.inv(self._pose_of(origin))

    def frames(self, has_ended: Callable[[float], bool]) -> Iterator[Frame]:
        """`has_ended` is asked at every pause, with how long that has lasted."""
        pairer, feed, uniter = (
            Pairer[Array](_PATIENCE_NS if len(self._images) > 1 else -1, self.sensor == STEREO),
            ImuFeed(),
            ImuUniter(),
        )
        T_first_second, T_camera_imu = self._pose_of(self._images[-1]), self._pose_of(_GYRO) if self.has_imu else None
        registration = (
            Registration(self._cameras[-1], self._cameras[0], T_first_second) if self.sensor == RGBD else None
        )

        def ready(ended: bool) -> Iterator[Frame]:
            for (stamp_ns, image), second in pairer.pairs(ended):
                imu = None if T_camera_imu is None or not self.has_imu else Imu(feed.take(stamp_ns), T_camera_imu)
                depth_m, right = None if self.sensor == MONO else np.zeros(image.shape[:2], np.float32), None
                if second and registration:
                    depth_m = registration.apply(second.item)
                elif second:
                    depth_m, right = None, RightImage(second.item, self._cameras[1], T_first_second)
                yield Frame(
                    stamp_ns,
                    image,
                    depth_m,
                    self._cameras[0],
                    second.stamp_ns if second else None,
                    right=right,
                    imu=imu,
                )

        for key, stamp_ns, data in self.readings(has_ended):
            if key == _GYRO:
                uniter.add_gyro(stamp_ns * 1e-9, data.tolist())
            elif key == _ACCEL:
                for row in uniter.add_accel(stamp_ns * 1e-9, data.tolist()):
                    feed.add(row)
            else:
                (pairer.add_image if key == self._images[0] else pairer.add_depth)(stamp_ns, data)
                yield from ready(False)
        yield from ready(True)

    def readings(self, has_ended: Callable[[float], bool]) -> Iterator[tuple[Any, int, Array]]:
        """By a callback on each sensor: polling a pipeline would lose most IMU samples."""
        queue: Queue[tuple[Any, int, Array]] = Queue(_QUEUE)
        closing, started = Event(), []

        def receive(frame: Any) -> None:
            """A recording waits for its reader. A camera cannot, so what does not fit is dropped."""
            reading = _key(frame.profile), self._stamp_ns(frame), _data(frame)
            while not closing.is_set():
                with suppress(Full):
                    queue.put(reading, not self._is_live, 0.1)
                    return
                if self._is_live:
                    return

        try:
            for sensor, profiles in self._by_sensor():
                with self._imu_is_optional(profiles):
                    self._set_options(sensor)
                    sensor.open(profiles)
                    started.append((sensor, profiles))
            for sensor, profiles in started:
                with self._imu_is_optional(profiles):
                    sensor.start(receive)
            if not self._is_live:
                self._device.as_playback().resume()
            # A camera has paused when any of its images has. A recording goes on while anything comes.
            heard_s, since = dict.fromkeys(self._images, time.monotonic()), min if self._is_live else max
            while not (has_ended(time.monotonic() - since(heard_s.values())) and (self._is_live or queue.empty())):
                with suppress(Empty):
                    yield (reading := queue.get(timeout=0.05))
                    if reading[0] in heard_s or not self._is_live:
                        heard_s[reading[0]] = time.monotonic()
            self.silent = min(heard_s, key=heard_s.__getitem__)[0].name
        finally:
            closing.set()
            for sensor, _ in started:
                with suppress(RuntimeError):  # it may be unplugged, or at its end
                    sensor.stop()
                with suppress(RuntimeError):
                    sensor.close()

    @contextmanager
    def _imu_is_optional(self, profiles: list[Any]) -> Iterator[None]:
        """The IMU is another kind of USB device than the cameras, and needs permissions of its own."""
        try:
            yield
        except RuntimeError as error:
            if _key(profiles[0]) not in (_GYRO, _ACCEL):
                raise
            self.has_imu = False
            _log.warning(
                "the RealSense's IMU cannot be opened (%s); going on without it. To get it, %s", error, _IMU_HINT
            )

    def _by_sensor(self) -> list[tuple[Any, list[Any]]]:
        groups: dict[int, tuple[Any, list[Any]]] = {}
        for key in (*self._images, *((_GYRO, _ACCEL) if self.has_imu else ())):
            sensor, profile = self._streams[key]
            groups.setdefault(id(sensor), (sensor, []))[1].append(profile)
        return list(groups.values())

    def _set_options(self, sensor: Any) -> None:
        """The emitter's dots help depth. Stereo would track them, and they travel with the camera."""
        options = {
            rs.option.global_time_enabled: 1,
            rs.option.emitter_enabled: self.sensor != STEREO,
            rs.option.auto_exposure_priority: 0,
        }
        for option, value in options.items():
            if self._is_live and sensor.supports(option):
                sensor.set_option(option, float(value))

    def _stamp_ns(self, frame: Any) -> int:
        stamp_ns = round(frame.get_timestamp() * 1e3) * 1000
        if not (self._is_live and frame.get_frame_timestamp_domain() == rs.timestamp_domain.hardware_clock):
            return stamp_ns
        self._clock_ns = self._clock_ns or time.time_ns() - stamp_ns
        return stamp_ns + self._clock_ns

    def _pose_of(self, key: Any) -> Array:
        """In the first image's frame. The SDK stores rotations by column."""
        extrinsics = self._streams[key][1].get_extrinsics_to(self._streams[self._images[0]][1])
        return make_pose(np.reshape(extrinsics.rotation, (3, 3)).T, extrinsics.translation)


def _key(profile: Any) -> tuple[Any, int]:
    return profile.stream_type(), profile.stream_index()


def _mode(profile: Any) -> tuple[int, int, int] | None:
    if not profile.is_video_stream_profile():
        return None
    return profile.as_video_stream_profile().width(), profile.as_video_stream_profile().height(), profile.fps()


def _camera(profile: Any) -> Camera:
    lens = profile.as_video_stream_profile().get_intrinsics()
    model = "fisheye" if lens.model == rs.distortion.kannala_brandt4 else "plumb_bob"
    calibration = Calibration("the RealSense", (lens.fx, lens.fy, lens.ppx, lens.ppy), tuple(lens.coeffs), model=model)
    return calibration.camera(lens.width, lens.height)


def _data(frame: Any) -> Array:
    """A copy, since the SDK takes its buffer back."""
    if frame.is_motion_frame():
        motion = frame.as_motion_frame().get_motion_data()
        return np.array([motion.x, motion.y, motion.z])
    pixels = np.asarray(frame.get_data())
    if frame.is_depth_frame():
        return pixels * np.float32(frame.as_depth_frame().get_units())
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if frame.profile.format() == rs.format.bgr8 else pixels.copy()
