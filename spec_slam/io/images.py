"""From encoded images to the arrays of a `Frame`."""

import math
import warnings
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from spec_slam.errors import DamagedImageError, InputError
from spec_slam.geometry.poses import Array

COLOUR, DEPTH = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION, cv2.IMREAD_UNCHANGED
TUM_DEPTH_PER_M = 5000.0
_MOST_PIXELS, _WORKING_PIXELS = 100_000_000, 960 * 540
_NEAREST_READING_M, _TYPICAL_M = 0.3, 0.8


def decode(data: Array | bytes, flags: int, name: object) -> Array:
    if _claimed_pixels(data) > _MOST_PIXELS:
        raise DamagedImageError(f"{name} claims to have over {_MOST_PIXELS:,} pixels")
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise DamagedImageError(f"{name} is damaged, or is not an image")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if flags == COLOUR and image.ndim == 3 else image


def read_image(path: Path, flags: int = COLOUR) -> Array:
    try:
        return decode(path.read_bytes(), flags, path)
    except OSError as error:
        raise DamagedImageError(f"cannot read {path}: {error.strerror}") from None


def in_metres(depth: Array, units_per_m: float, name: object) -> Array:
    if depth.ndim == 2 and depth.dtype.kind == "f":
        return depth
    if depth.ndim != 2 or depth.dtype != np.uint16:
        kind = f"{8 * depth.itemsize}-bit{' colour' * (depth.ndim > 2)}"
        raise InputError(f"{name} is {kind}, which is a picture of depth; expected one channel of 16 bits or floats")
    return np.multiply(depth, 1 / units_per_m, dtype=np.float32)


def working_size(width: int, height: int) -> tuple[int, int]:
    """Videos and photographs are scaled down to this, since more pixels cost time and add little."""
    shrink = min(1, (_WORKING_PIXELS / (width * height)) ** 0.5)
    return round(width * shrink), round(height * shrink)


def check_depth_unit(readings_m: Array, name: object) -> None:
    """Millimetres, read as TUM's unit, put the nearest things closer than depth cameras measure."""
    nearest_m, typical_m = np.quantile(readings_m, (0.01, 0.5)) if len(readings_m) else (math.inf, math.inf)
    if nearest_m < _NEAREST_READING_M and typical_m < _TYPICAL_M:
        raise InputError(
            f"{name}'s depth is typically only {typical_m:.2f} m at TUM's 5000 units a metre, "
            "so it seems to be in millimetres; add --set input.png_depth_per_m=1000, or =5000 if that is right"
        )


def _claimed_pixels(data: Array | bytes) -> float:
    """By the header alone, since OpenCV takes the memory before it looks at the rest."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(BytesIO(bytes(data))) as header:
            return math.prod(header.size)
    except Image.DecompressionBombError:
        return math.inf
    except (OSError, ValueError):
        return 0  # Pillow lacks a few of OpenCV's formats


def read_mask(name: str) -> Array | None:
    """False where it is black or transparent."""
    if not name:
        return None
    pixels = np.atleast_3d(read_image(Path(name).expanduser(), cv2.IMREAD_UNCHANGED))
    is_bright = pixels > np.iinfo(np.uint8).max // 2 * (pixels.max() > 1)
    mask = is_bright[..., :3].any(2) & (is_bright[..., 3] if pixels.shape[2] == 4 else True)
    if not mask.any():
        raise InputError(f"{name} hides the whole image; expected white for what is to be used")
    return mask
