"""A rig's calibration, and the files that users have it in."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spec_slam.config import InputConfig
from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera, resized_pinhole
from spec_slam.geometry.poses import Array, invert, orthonormalised
from spec_slam.io.documents import parse_yaml, read_document, read_json, yaml_text
from spec_slam.io.text_files import parse_number, read_lines

_SAME_ASPECT, _OFF_CENTRE = 0.01, 0.09
_PINHOLES = ("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none", "")
_FISHEYES = ("equidistant", "equi", "fisheye", "kannala_brandt")


class LensMode(NamedTuple):
    identifier: str
    """Gyroflow's, such as gopro-hero9black-wide-1920x1080@29970-hsboost."""
    crop: float
    readout_s: float | None


@dataclass(frozen=True)
class Calibration:
    origin: str
    intrinsics: tuple[float, ...] = ()
    """fx fy cx cy; none for a guess."""
    distortion: tuple[float, ...] = ()
    size: tuple[int, int] | None = None
    """Of the images that it was made for, if that is known."""
    model: str = "plumb_bob"
    readout_s: float | None = None
    T_camera_imu: Array | None = None
    imu_lead_s: float = 0.0
    right: "Calibration | None" = None
    T_left_right: Array | None = None
    rectified: tuple[float, ...] = ()
    """The intrinsics of the rectified image, if the file gives them."""
    is_of_rectified: bool = False
    """It was made from images that their driver had rectified."""
    modes: tuple[LensMode, ...] = ()
    """The settings of an action camera that it is for."""
    diagonal_rad: float = 1.25
    """A guess's field of view. That of a phone's video is between most others."""

    def camera(self, width: int, height: int) -> Camera:
        size, fisheye = self.size or (width, height), self.model in _FISHEYES
        if not self.intrinsics:
            focal_px = (
                math.hypot(width, height) / 2 / (self.diagonal_rad / 2 if fisheye else math.tan(self.diagonal_rad / 2))
            )
            centre = (width - 1) / 2, (height - 1) / 2
            return Camera(width, height, focal_px, focal_px, *centre, (), fisheye, self.readout_s, is_guess=True)
        try:
            if not (fisheye or self.model in _PINHOLES):
                raise InputError(
                    f"the distortion model is {self.model!r}; expected plumb_bob, rational_polynomial or equidistant"
                )
            if min(size) < 1 or abs(size[0] * height / (size[1] * width) - 1) > _SAME_ASPECT:
                raise InputError(f"it is for {size[0]}x{size[1]} images, and these are {width}x{height}, another shape")
            distortion = self.distortion[: 4 if fisheye and not any(self.distortion[4:]) else None]
            fx, fy, cx, cy = (
                self.intrinsics if size == (width, height) else resized_pinhole(self.intrinsics, size, (width, height))
            )
            if abs(cx / width - 0.5) > _OFF_CENTRE and abs(cx * height - cy * width) < 0.12 * cx * height:
                raise InputError(
                    f"its centre is at {cx:.0f}, {cy:.0f}, as for images of about {2 * cx:.0f}x{2 * cy:.0f}, "
                    f"and these are {width}x{height}; scale fx, fy, cx and cy to their size"
                )
            return Camera(width, height, fx, fy, cx, cy, distortion if any(distortion) else (), fisheye, self.readout_s)
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None

    def of_rectified(self, topic: str) -> "Calibration":
        """For images whose distortion has been undone already."""
        if self.is_of_rectified or not (any(self.distortion) or self.model in _FISHEYES):
            return self
        if self.right:
            raise InputError(
                f"{self.origin} describes a raw pair, and {topic} is rectified; use the raw topics, or no file"
            )
        return replace(self, intrinsics=self.rectified or self.intrinsics, distortion=(), model="plumb_bob")


def given_calibration(config: InputConfig) -> Calibration | None:
    return read_calibration(Path(config.calibration).expanduser()) if config.calibration else None


def read_calibration(path: Path) -> Calibration:
    kind = path.suffix.lower()
    if not (read_document(path) and any(read_lines(path))):
        raise InputError(f"{path} is empty; expected a calibration")
    if kind not in (".yaml", ".yml", ".json"):
        return _from_numbers(path)
    try:
        if kind == ".json":
            return _from_gyroflow(read_json(path), str(path))
        document = read_sensor_yaml(path)
        return _from_kalibr(document, str(path)) if "cam0" in document else camera_from_yaml(document, str(path))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        expected = "a Gyroflow lens profile" if kind == ".json" else "a ROS or Kalibr calibration"
        raise InputError(f"{path} is not {expected}: {'it lacks ' * isinstance(error, KeyError)}{error}") from None


def as_ros_yaml(camera: Camera) -> str:
    distortion = [*camera.distortion, 0, 0, 0, 0, 0][: max(len(camera.distortion), 4 if camera.fisheye else 5)]
    model = "equidistant" if camera.fisheye else "plumb_bob" if len(distortion) == 5 else "rational_polynomial"
    matrices = {
        "camera_matrix": camera.matrix,
        "distortion_coefficients": np.array([distortion], float),
        "rectification_matrix": np.eye(3),
        "projection_matrix": camera.matrix @ np.eye(3, 4),
    }
    document = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "camera",
        "distortion_model": model,
    }
    document |= {
        name: {"rows": len(each), "cols": each.shape[1], "data": each.ravel().tolist()}
        for name, each in matrices.items()
    }
    return yaml_text(document)


def read_sensor_yaml(path: Path) -> Any:
    """OpenCV writes a first line and tags that are not quite YAML."""
    return parse_yaml(re.sub(r"\A%YAML:1\.0|!!opencv-matrix", "", read_document(path)), path, InputError)


def rigid_pose(numbers: Any) -> Array:
    pose = np.array(numbers, float).reshape(4, 4)
    if not (np.abs(pose[:3, :3].T @ pose[:3, :3] - np.eye(3)).max() < 0.01 and np.isfinite(pose).all()):
        raise ValueError("a transform is not rigid")
    return orthonormalised(pose)


def camera_from_yaml(document: Any, origin: str) -> Calibration:
    """ROS's layout, or that of one camera in Kalibr's and EuRoC's files."""
    model = str(document.get("distortion_model", "")).lower()
    if "intrinsics" not in document:
        k = _floats(document["camera_matrix"]["data"])
        size = (int(document["image_width"]), int(document["image_height"]))
        distortion = _floats(document["distortion_coefficients"]["data"])
        p = _floats(document.get("projection_matrix", {"data": [0] * 12})["data"])
        rectified = (p[0], p[5], p[2], p[6]) if p[0] else ()
        return Calibration(origin, (k[0], k[4], k[2], k[5]), distortion, size, model, rectified=rectified)
    if document.get("camera_model", "pinhole") != "pinhole":
        raise ValueError(
            f"its camera_model is {document['camera_model']!r}; calibrate as pinhole-radtan or pinhole-equi"
        )
    (fx, fy, cx, cy), (width, height) = _floats(document["intrinsics"]), map(int, document["resolution"])
    distortion = _floats(document.get("distortion_coeffs", document.get("distortion_coefficients", ())))
    is_of_rectified = "image_rect" in str(document.get("rostopic"))
    return Calibration(origin, (fx, fy, cx, cy), distortion, (width, height), model, is_of_rectified=is_of_rectified)


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(np.array(values, float).ravel().tolist())


def _from_numbers(path: Path) -> Calibration:
    words = [(word, place) for place, line in read_lines(path) for word in line.replace(", ", " ").split()]
    if len(words) == 1:
        words = [(word, words[0][1]) for word in words[0][0].split(",")]
    numbers = tuple(parse_number(word, place) for word, place in words)
    if len(numbers) not in (4, 8, 9, 12):
        raise InputError(f"{path} has {len(numbers)} numbers; expected fx fy cx cy, then optionally k1 k2 p1 p2 [k3]")
    return Calibration(str(path), numbers[:4], numbers[4:])


def _from_kalibr(document: Any, origin: str) -> Calibration:
    first = document["cam0"]
    rig = camera_from_yaml(first, origin)
    if "T_cam_imu" in first:
        rig = replace(
            rig, T_camera_imu=rigid_pose(first["T_cam_imu"]), imu_lead_s=float(first.get("timeshift_cam_imu", 0))
        )
    if second := document.get("cam1"):
        rig = replace(rig, right=camera_from_yaml(second, origin), T_left_right=invert(rigid_pose(second["T_cn_cnm1"])))
    return rig


def _from_gyroflow(profile: Any, origin: str) -> Calibration:
    lens, size = profile["fisheye_params"], profile["calib_dimension"]
    model = profile.get("distortion_model") or "opencv_fisheye"
    stretched = any(profile.get(f"input_{way}_stretch") not in (None, 0, 1) for way in ("horizontal", "vertical"))
    if model != "opencv_fisheye" or profile.get("digital_lens") or stretched:
        raise InputError(f"{origin} is for a stretched picture, such as SuperView; record in Wide or Linear")
    k, own = _floats(lens["camera_matrix"]), _lens_mode(profile)
    others = [profile | each for each in profile.get("compatible_settings") or ()]
    return Calibration(
        origin,
        (k[0] / own.crop, k[4] / own.crop, k[2], k[5]),
        _floats(lens["distortion_coeffs"]),
        (int(size["w"]), int(size["h"])),
        "fisheye",
        own.readout_s,
        modes=(
            own,
            *(_lens_mode(each) for each in others if not (each.get("interpolations") or each.get("digital_lens"))),
        ),
    )


def _lens_mode(settings: Any) -> LensMode:
    readout_ms, crop = settings.get("frame_readout_time"), float(settings.get("crop") or 1)
    return LensMode(
        str(settings.get("identifier") or ""), crop, readout_ms / 1000 if readout_ms and readout_ms > 0 else None
    )
