"""Builds frames from a camera's ROS messages, whether they come from a bag or from live topics."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.ros_messages import calibration_of, depth_of, image_of, stamp_of, stereo_pose
from spec_slam.io.calibration import Calibration
from spec_slam.io.sync.motion_sensors import MOTION_ROLES, MotionSensors
from spec_slam.io.sync.pairing import Pairer
from spec_slam.io.sync.registration import Registration
from spec_slam.io.sync.robot import Robot
from spec_slam.types.frame import Frame, RightImage

# In a stereo pair, the left image has the colour image's role.
COLOUR, DEPTH, RIGHT = "colour", "depth", "right"
INFOS = COLOUR_INFO, DEPTH_INFO, RIGHT_INFO = "colour_info", "depth_info", "right_info"


@dataclass
class Capture:
    """One instant's messages, not yet decoded: dropping it costs nothing."""

    image: Any
    second: Any
    """Depth or the right image; None if it did not come."""
    decoded: Frame | None = None
    lock: Lock = field(default_factory=Lock)


class Assembler:
    def __init__(self, topics: dict[str, str], patience_ns: int, robot: Robot, calibration: Calibration | None) -> None:
        """`topics` holds the topic of each role. `calibration` overrides what the messages say."""
        self.topics, self._robot, self._given = topics, robot, calibration
        self._pairer: Pairer[Any] = Pairer(
            patience_ns if topics.keys() & {DEPTH, RIGHT} else -1, is_stereo=RIGHT in topics
        )
        self._motion = MotionSensors(robot)
        self._infos: dict[str, Any] = {}
        self._cameras: dict[str, Camera] = {}
        self._registration: Registration | None = None

    def missing_infos(self) -> list[str]:
        """The roles without which no frame can be made."""
        given = {COLOUR_INFO: self._given, RIGHT_INFO: RIGHT not in self.topics or (self._given and self._given.right)}
        return [role for role, known in given.items() if not known and role not in self._infos]

    def add(self, role: str, message: Any) -> None:
        if role in INFOS:
            self._infos.setdefault(role, message)
        elif role in MOTION_ROLES:
            self._motion.add(role, message)
        else:
            (self._pairer.add_image if role == COLOUR else self._pairer.add_depth)(stamp_of(message), message)

    def captures(self, ended: bool = False) -> Iterator[Capture]:
        for image, second in self._pairer.pairs(ended):
            yield Capture(image.item, second.item if second else None)

    def frame(self, capture: Capture, camera_number: int = 0) -> Frame:
        """Once for each capture, and in order, since it takes the IMU's readings."""
        view, wheels = self.view(capture), self._motion.by_wheels(capture.image)
        imu = self._motion.imu(capture.image, self._calibration(COLOUR))
        return replace(view, T_wheels_camera=wheels, imu=imu, camera_number=camera_number)

    def view(self, capture: Capture) -> Frame:
        """The images and the mounting alone. Any thread may ask for them."""
        with capture.lock:
            capture.decoded = capture.decoded or self._decode(capture)
            return capture.decoded

    def _decode(self, capture: Capture) -> Frame:
        image, second = image_of(capture.image, self.topics[COLOUR]), capture.second
        camera, depth_m, right = self._camera(COLOUR, image), None, None
        if second is None and self.topics.keys() & {DEPTH, RIGHT}:
            depth_m = np.zeros(image.shape[:2], np.float32)
        elif DEPTH in self.topics:
            depth_m = self._registered(depth_of(second, self.topics[DEPTH]), capture, camera)
        elif RIGHT in self.topics:
            pixels = image_of(second, self.topics[RIGHT])
            right = RightImage(pixels, self._camera(RIGHT, pixels), self._stereo_pose(capture))
        stamp_ns = stamp_of(capture.image)
        T_base_camera = self._robot.T_base_camera(capture.image.header.frame_id, stamp_ns)
        return Frame(stamp_ns, image, depth_m, camera, second and stamp_of(second), None, right, None, T_base_camera)

    def _calibration(self, role: str) -> Calibration:
        given = self._given and {COLOUR: self._given, RIGHT: self._given.right}.get(role)
        if given:
            return given.of_rectified(self.topics[role]) if self._is_rectified(role) else given
        return calibration_of(self._infos[f"{role}_info"], self.topics[f"{role}_info"], self._is_rectified(role))

    def _is_rectified(self, role: str) -> bool:
        return "image_rect" in self.topics[role]

    def _camera(self, role: str, image: Array) -> Camera:
        if role not in self._cameras:
            self._cameras[role] = self._calibration(role).camera(image.shape[1], image.shape[0])
        return self._cameras[role]

    def _stereo_pose(self, capture: Capture) -> Array:
        if self._given and self._given.T_left_right is not None:
            return self._given.T_left_right
        pose = stereo_pose(self._infos.get(COLOUR_INFO), self._infos[RIGHT_INFO], self._is_rectified(RIGHT))
        return self._link(capture, f"{self.topics[RIGHT_INFO]} has no baseline in P") if pose is None else pose

    def _registered(self, depth_m: Array, capture: Capture, camera: Camera) -> Array:
        if self._registration is None:
            same_frame = capture.image.header.frame_id.lstrip("/") == capture.second.header.frame_id.lstrip("/")
            own = self._camera(DEPTH, depth_m) if DEPTH_INFO in self._infos else None
            # A given calibration replaces the colour camera's, and so also that of depth that was registered to it.
            same_lens = own is None or self._given or np.abs(own.matrix - camera.matrix).max() < 1
            if same_frame and same_lens and depth_m.shape == (camera.height, camera.width):
                return depth_m
            problem = f"{self.topics[DEPTH]} is not registered to the image (see align_depth.enable in realsense-ros)"
            if own is None:
                raise InputError(f"{problem}, and there is no {self.topics[DEPTH_INFO]}")
            self._registration = Registration(own, camera, self._link(capture, problem))
        if depth_m.shape != self._registration.depth_shape:
            raise InputError(
                f"{self.topics[DEPTH]} changed its size during the run, to {depth_m.shape[1]}x{depth_m.shape[0]}"
            )
        return self._registration.apply(depth_m)

    def _link(self, capture: Capture, problem: str) -> Array:
        ours, theirs = capture.image.header.frame_id, capture.second.header.frame_id
        if (pose := self._robot.between_cameras(ours, theirs)) is None:
            raise InputError(f"{problem}, and tf_static does not link {ours} to {theirs}")
        return pose
