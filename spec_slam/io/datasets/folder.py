"""A data set that is a folder of images, whatever its layout."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spec_slam.config import MONO, RGBD, STEREO, InputConfig
from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.calibration import Calibration
from spec_slam.io.images import DEPTH, TUM_DEPTH_PER_M, check_depth_unit, in_metres, read_image
from spec_slam.io.recording import Recording, choose_sensor
from spec_slam.io.sync.imu_feed import RecordedImu
from spec_slam.io.sync.pairing import depth_tolerance_ns
from spec_slam.io.text_files import read_columns, read_rows
from spec_slam.types.frame import Frame, RightImage
from spec_slam.types.trajectory import SAME_INSTANT_NS, nearest_stamps

_log = logging.getLogger(__name__)

_SAMPLED_DEPTHS = 6

ImageList = list[tuple[int, Path]]


@dataclass(frozen=True)
class Layout:
    calibration: Calibration
    images: ImageList
    depths: ImageList = field(default_factory=list)
    rights: ImageList = field(default_factory=list)
    imu: Array | None = None
    """Rows of seconds, angular velocity and specific force."""


class ImageFolder(Recording):
    def __init__(self, folder: Path, layout: Layout, config: InputConfig) -> None:
        self.name, self._layout, self._config = folder.resolve().name, layout, config
        self.frame_count = len(layout.images)
        offered = {RGBD: layout.depths, STEREO: layout.calibration.right and layout.rights, MONO: layout.images}
        self.sensor = choose_sensor(config.sensor, [sensor for sensor, images in offered.items() if images], folder)
        if self.sensor != MONO and not layout.calibration.intrinsics:
            raise InputError(f"{folder} has no calibration.txt; write `fx fy cx cy` into one, or give --calibration")
        self.has_imu = config.imu and layout.imu is not None
        self._seconds = {RGBD: layout.depths, STEREO: layout.rights, MONO: layout.images}[self.sensor]
        first_ns, second_ns = (np.array([stamp_ns for stamp_ns, _ in each]) for each in (layout.images, self._seconds))
        nearest = nearest_stamps(first_ns, second_ns)
        tolerance_ns = depth_tolerance_ns(first_ns.tolist()) if self.sensor == RGBD else SAME_INSTANT_NS
        self._partners = np.where(np.abs(second_ns[nearest] - first_ns) <= tolerance_ns, nearest, -1)
        if self._partners.max() < 0:
            raise InputError(
                f"{folder}: no image of the second stream is within {tolerance_ns // 10**6} ms of one of the first; "
                "expected one clock"
            )
        if self.sensor == RGBD and not config.png_depth_per_m:
            self._check_depth_unit()

    def _check_depth_unit(self) -> None:
        readings_m = [np.zeros(0)]
        for _, path in self._seconds[:: len(self._seconds) // _SAMPLED_DEPTHS + 1]:
            with suppress(DamagedImageError):
                if (depth := read_image(path, DEPTH)[::4, ::4]).dtype == np.uint16:
                    readings_m.append(depth[depth > 0] / TUM_DEPTH_PER_M)
        check_depth_unit(np.concatenate(readings_m), self.name)

    def frames(self) -> Iterator[Frame]:
        rig, camera, imu = self._layout.calibration, None, None
        if self.has_imu and self._layout.imu is not None:
            T_camera_imu = np.eye(4) if rig.T_camera_imu is None else rig.T_camera_imu
            imu = RecordedImu(self._layout.imu - rig.imu_lead_s * np.eye(7)[0], T_camera_imu)
        for (stamp_ns, path), partner in zip(self._layout.images, self._partners, strict=True):
            try:
                image = read_image(path)
            except DamagedImageError as error:
                _log.warning("%s; skipped", error)
                continue
            camera = camera or rig.camera(image.shape[1], image.shape[0])
            depth_m, depth_stamp_ns, right = self._second(partner, image)
            try:
                yield Frame(
                    stamp_ns,
                    image,
                    depth_m,
                    camera,
                    depth_stamp_ns,
                    right=right,
                    imu=imu.until(stamp_ns) if imu else None,
                )
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    def streams(self) -> dict[str, Array]:
        lists = {"images": self._layout.images, "depth": self._layout.depths, "right images": self._layout.rights}
        streams = {name: np.array([stamp_ns for stamp_ns, _ in each]) for name, each in lists.items() if each}
        return streams | ({} if self._layout.imu is None else {"IMU": (1e9 * self._layout.imu[:, 0]).astype(np.int64)})

    def _second(self, index: int, image: Array) -> tuple[Array | None, int | None, RightImage | None]:
        """Depth with its stamp, or the right image. Empty depth says that this frame lacks either."""
        if self.sensor == MONO:
            return None, None, None
        rig, (stamp_ns, path) = self._layout.calibration, self._seconds[index]
        try:
            if index >= 0 and self.sensor == RGBD:
                return (
                    in_metres(read_image(path, DEPTH), self._config.png_depth_per_m or TUM_DEPTH_PER_M, path),
                    stamp_ns,
                    None,
                )
            if index >= 0 and rig.right and rig.T_left_right is not None:
                right = read_image(path)
                return None, None, RightImage(right, rig.right.camera(right.shape[1], right.shape[0]), rig.T_left_right)
        except DamagedImageError as error:
            _log.warning("%s; tracking that frame without it", error)
        return np.zeros(image.shape[:2], np.float32), None, None


def in_order(entries: ImageList, path: Path) -> ImageList:
    if not entries:
        raise InputError(f"{path} lists no images")
    return sorted(entries, key=lambda entry: entry[0])


def read_imu(path: Path, seconds_per_unit: float) -> Array:
    read = read_columns if path.suffix == ".csv" else read_rows
    samples = np.reshape(read(path, 7, "a time, 3 angular velocities and 3 accelerations"), (-1, 7))
    samples[:, 0] *= seconds_per_unit
    return samples[np.argsort(samples[:, 0], kind="stable")]
