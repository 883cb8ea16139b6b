"""Camera calibrations as users have them."""

from dataclasses import dataclass
from pathlib import Path

from spec_slam.core.camera import Camera
from spec_slam.core.errors import InputError
from spec_slam.core.text_files import parse_number, read_lines, read_yaml

_SAME_ASPECT = 0.01
_MODELS = ("plumb_bob", "rational_polynomial", "")


@dataclass(frozen=True)
class Calibration:
    origin: str
    intrinsics: tuple[float, ...]
    """fx fy cx cy"""
    distortion: tuple[float, ...] = ()
    size: tuple[int, int] | None = None
    """Of the images that it was made for, if that is known."""
    model: str = "plumb_bob"

    def camera(self, width: int, height: int) -> Camera:
        size, (fx, fy, cx, cy) = self.size or (width, height), self.intrinsics
        try:
            if self.model not in _MODELS:
                raise InputError(f"the distortion model is {self.model!r}; expected {' or '.join(_MODELS[:-1])}")
            camera = Camera(*size, fx, fy, cx, cy, self.distortion if any(self.distortion) else ())
            if abs(size[0] * height / (size[1] * width) - 1) > _SAME_ASPECT:
                raise InputError(f"it is for {size[0]}x{size[1]} images, and these are {width}x{height}, another shape")
            return camera if size == (width, height) else camera.resized(width, height)
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None


def read_calibration(path: Path) -> Calibration:
    return _from_ros_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else _from_numbers(path)


def _from_numbers(path: Path) -> Calibration:
    words = [(word, place) for place, line in read_lines(path) for word in line.replace(", ", " ").split()]
    if len(words) == 1:
        words = [(word, words[0][1]) for word in words[0][0].split(",")]
    numbers = tuple(parse_number(word, place) for word, place in words)
    if len(numbers) not in (4, 8, 9, 12):
        raise InputError(f"{path} has {len(numbers)} numbers; expected fx fy cx cy, then optionally k1 k2 p1 p2 [k3]")
    return Calibration(str(path), numbers[:4], numbers[4:])


def _from_ros_yaml(path: Path) -> Calibration:
    document = read_yaml(path)
    try:
        k = [float(value) for value in document["camera_matrix"]["data"]]
        distortion = tuple(float(value) for value in document["distortion_coefficients"]["data"])
        size = int(document["image_width"]), int(document["image_height"])
        return Calibration(str(path), (k[0], k[4], k[2], k[5]), distortion, size, document.get("distortion_model", ""))
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{path} is not a ROS calibration; "
            "expected image_width, image_height, camera_matrix and distortion_coefficients"
        ) from None
