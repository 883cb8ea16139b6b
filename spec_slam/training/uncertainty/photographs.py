"""Pictures and environment maps to paper the simulator's rooms with."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import OpenEXR

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.images import read_image
from spec_slam.simulation.textures import GAMMA

_SUFFIXES = (".exr", ".hdr", ".jpeg", ".jpg", ".png")
_PANORAMA_WEIGHT = 5  # a panorama holds several views, and is all that shows real places


def read_photographs(folders: Sequence[Path]) -> list[Array]:
    """Gamma-encoded RGB from 0 to 1."""
    photographs = []
    for file in (file for folder in folders for file in picture_files(folder)):
        if file.stem.endswith(("_normal", "_rough")):  # a material's other maps are not pictures
            continue
        rgb = _read(file)
        if rgb.dtype == np.uint8:
            photographs.append(rgb / np.float32(255))
        else:
            exposed = np.clip(0.15 * rgb / np.median(rgb), 0, 1) ** (1 / GAMMA)
            photographs += [exposed.astype(np.float32)] * _PANORAMA_WEIGHT
    return photographs


def picture_files(folder: Path) -> list[Path]:
    if not (files := sorted(file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES)):
        raise InputError(f"{folder} holds no pictures; expected {', '.join(_SUFFIXES)} files")
    return files


def _read(file: Path) -> Array:
    if file.suffix.lower() == ".exr":
        return np.asarray(next(iter(OpenEXR.File(str(file)).channels().values())).pixels[..., :3], np.float32)
    return read_image(file, cv2.IMREAD_COLOR_RGB | (cv2.IMREAD_ANYDEPTH if file.suffix.lower() == ".hdr" else 0))
