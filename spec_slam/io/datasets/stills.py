"""Reads pictures under changing light: DiLiGenT's layout, a folder, one image, a video or a bag."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from spec_slam.config import InputConfig
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.calibration import given_calibration, read_calibration
from spec_slam.io.datasets.footage import Footage
from spec_slam.io.images import DEPTH, TUM_DEPTH_PER_M, in_metres, read_image
from spec_slam.io.text_files import parse_numbers, read_lines
from spec_slam.types.stills import Stills

_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
_NOT_PICTURES = re.compile(r"^(\.|(mask|depth|normals?(_gt)?)$)")
_MOST_READINGS, _LEAST_SIDE_PX, _LEAST_PIXELS = 300_000_000, 16, 100
_DARK = 0.02  # of what is bright in the mean image
_SRGB = np.arange(256, dtype=np.float32) / 255
_SRGB = np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)


@dataclass(frozen=True)
class Companions:
    """Files that the user names. A folder's own stand in for those that are not."""

    lights: Path | None = None
    mask: Path | None = None
    depth: Path | None = None


def read_stills(path: Path, config: InputConfig, given: Companions, use_lights: bool, is_linear: bool) -> Stills:
    def beside(name: str) -> Path | None:
        return path / name if (path / name).is_file() else None

    files, calibration, depth_m = _image_files(path), given_calibration(config), None
    pictures: Iterator[Array]
    if files:
        count, pictures = len(files), map(_read_picture, files)
    else:
        footage = Footage(path, config)
        count, pictures = len(footage.pictures), iter(footage.pictures)
        calibration, depth_m = calibration or footage.calibration, footage.depth_m
    lights, strengths = None, np.ones((count, 3))
    if use_lights and (file := given.lights or beside("light_directions.txt")):
        lights = _read_directions(file, count)
        if file := beside("light_intensities.txt"):
            strengths = strengths * _read_strengths(file, count)
    images, tint = _stacked(pictures, files or [path] * count, strengths, is_linear)
    if file := given.depth or beside("depth.png"):
        depth_m = _fitting(
            in_metres(read_image(file, DEPTH), config.png_depth_per_m or TUM_DEPTH_PER_M, file), file, images
        )
    if depth_m is not None and not calibration:
        if not (file := beside("calibration.txt")):
            raise InputError("depth needs the camera's calibration; give --calibration")
        calibration = read_calibration(file)
    mask = images.mean(0) > _DARK * np.quantile(images.mean(0), 0.99)
    if file := given.mask or beside("mask.png"):
        mask = _fitting(read_image(file, cv2.IMREAD_GRAYSCALE), file, images)
        mask = mask > mask.max() // 2
    if mask.sum() < _LEAST_PIXELS:
        raise InputError(f"{file or path} leaves {mask.sum()} pixels to work on; expected at least {_LEAST_PIXELS}")
    camera = calibration.camera(*mask.shape[::-1]) if calibration and depth_m is not None else None
    return Stills(images, tint, mask, lights, None if depth_m is None else np.nan_to_num(depth_m, posinf=0), camera)


def _image_files(path: Path) -> list[Path]:
    """In the order of their numbers, so that 10 follows 9."""
    if (path / "filenames.txt").is_file():
        return [path / name for _, name in read_lines(path / "filenames.txt")]
    if not path.is_dir():
        return [path] if path.suffix.lower() in _IMAGES else []
    files = [
        file for file in path.iterdir() if file.suffix.lower() in _IMAGES and not _NOT_PICTURES.match(file.stem.lower())
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))


def _read_picture(file: Path) -> Array:
    return read_image(file, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)


def _read_directions(file: Path, count: int) -> Array:
    lights = _row_for_each_light(file, count, (3,))
    if (lights[:, 2] < 0).mean() > 0.5:
        raise InputError(f"{file} has its lights behind the object; expected z to point towards the camera")
    return lights / np.linalg.norm(lights, axis=1, keepdims=True)


def _read_strengths(file: Path, count: int) -> Array:
    strengths = _row_for_each_light(file, count, (1, 3))
    if strengths.min() <= 0:
        raise InputError(f"{file} has a strength of {strengths.min():g}; expected more than 0")
    return strengths


def _row_for_each_light(file: Path, count: int, widths: tuple[int, ...]) -> Array:
    rows: list[list[float]] = []
    for place, line in read_lines(file):
        rows.append(parse_numbers(line, place))
        if len(rows[-1]) not in widths or len(rows[-1]) != len(rows[0]) or not 0 < np.linalg.norm(rows[-1]) < np.inf:
            raise InputError(f"{place}: got {line[:60]!r}; expected {widths[-1]} numbers, not all zero")
    if len(rows) != count:
        raise InputError(f"{file} has {len(rows)} lights, and there are {count} differently lit images")
    return np.array(rows)


def _stacked(pictures: Iterator[Array], names: list[Path], strengths: Array, is_linear: bool) -> tuple[Array, Array]:
    """Eight bits are taken for sRGB, and more for linear."""
    images, total = np.zeros((0, 0, 0), np.float32), np.zeros((), np.float32)
    for number, (picture, name, strength) in enumerate(zip(pictures, names, strengths, strict=True)):
        height, width = picture.shape[:2]
        if not number:
            if len(names) * height * width > _MOST_READINGS or min(height, width) < _LEAST_SIDE_PX:
                raise InputError(
                    f"got {len(names)} images of {width}x{height}; expected sides of at least {_LEAST_SIDE_PX} "
                    f"pixels, and at most {_MOST_READINGS:,} pixels in all"
                )
            images = np.empty((len(names), height, width), np.float32)
        picture = _fitting(np.atleast_3d(picture), name, images)
        full = np.iinfo(picture.dtype).max if picture.dtype.kind == "u" else 1
        linear = _SRGB[picture] if full == 255 and not is_linear else picture / np.float32(full)
        light = linear / strength.astype(np.float32)
        images[number], total = light.sum(2) / 3, total + light
    return images, total / (total.mean(2, keepdims=True) + 1e-9)


def _fitting(image: Array, name: Path, images: Array) -> Array:
    if image.shape[:2] != images.shape[1:]:
        raise InputError(
            f"{name} is {image.shape[1]}x{image.shape[0]}, and the first image {images.shape[2]}x{images.shape[1]}"
        )
    return image
