"""A plain folder of pictures, taken one after another with one camera."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
from PIL import ExifTags, Image

from spec_slam.config import MONO, InputConfig
from spec_slam.errors import DamagedImageError, InputError
from spec_slam.io.calibration import Calibration, read_calibration
from spec_slam.io.images import read_image, working_size
from spec_slam.io.recording import Recording, choose_sensor
from spec_slam.types.frame import Frame
from spec_slam.types.trajectory import parse_stamp

_log = logging.getLogger(__name__)

_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"
_PERIOD_NS, _FILM_DIAGONAL_MM = 100_000_000, 43.27


def pictures_in(folder: Path) -> list[Path]:
    """By their names, with 9 before 10."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.stem.lower()))


class Pictures(Recording):
    is_footage = True

    def __init__(self, folder: Path, config: InputConfig, calibration: Calibration | None) -> None:
        self.name, self.sensor = folder.resolve().name, choose_sensor(config.sensor, [MONO], folder)
        files, beside = pictures_in(folder), folder / "calibration.txt"
        are_times = all(re.fullmatch(r"\d{1,10}\.\d+", file.stem) for file in files)
        stamps_ns = [
            parse_stamp(file.stem, str(file)) if are_times else at * _PERIOD_NS for at, file in enumerate(files)
        ]
        self._files, self.frame_count = sorted(zip(stamps_ns, files, strict=True)), len(files)
        self._calibration = calibration or (read_calibration(beside) if beside.exists() else _from_exif(files[0]))

    def frames(self) -> Iterator[Frame]:
        first_size = None
        for stamp_ns, file in self._files:
            try:
                image = read_image(file, cv2.IMREAD_COLOR_RGB)  # upright, as viewers show it
            except DamagedImageError as error:
                _log.warning("%s; skipped", error)
                continue
            size = image.shape[1], image.shape[0]
            if size != (first_size := first_size or size):
                sizes = ("{}x{}".format(*each) for each in (size, first_size))
                raise InputError(
                    "{} is {}, and the first picture {}; expected one camera, held one way".format(file, *sizes)
                )
            camera = replace(self._calibration, size=self._calibration.size or size).camera(*working_size(*size))
            yield Frame(stamp_ns, cv2.resize(image, working_size(*size), interpolation=cv2.INTER_AREA), None, camera)


def _from_exif(file: Path) -> Calibration:
    try:
        with Image.open(file) as picture:
            focal_mm = float(picture.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm])
        if 12 <= focal_mm <= 200:
            return Calibration("EXIF", diagonal_rad=2 * math.atan(_FILM_DIAGONAL_MM / 2 / focal_mm))
    except (OSError, KeyError, TypeError, ValueError, Image.DecompressionBombError):
        pass
    return Calibration("a guess")
