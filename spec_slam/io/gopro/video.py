"""Video files: a GoPro's, with its IMU, or any other."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from spec_slam.config import MONO, InputConfig
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array, from_twist
from spec_slam.io.calibration import Calibration
from spec_slam.io.gopro.files import chapters, read_payloads, read_settings
from spec_slam.io.gopro.gpmf import Payload, Stream, imu_samples, number
from spec_slam.io.gopro.lens_modes import for_clip, guessed_lens, stabilisation
from spec_slam.io.images import working_size
from spec_slam.io.recording import Recording, choose_sensor
from spec_slam.io.sync.imu_feed import RecordedImu
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)


def require_calibration(calibration: Calibration | None, name: object) -> Calibration:
    if calibration is None:
        raise InputError(
            f"{name} needs a calibration. `spec-slam run` on one of its videos writes one. Or take the .json "
            "for your camera, lens mode and shape of picture from "
            "https://github.com/gyroflow/lens_profiles, or make one with Gyroflow's lens calibrator or Kalibr; "
            "then give it as --calibration FILE (calibration:=FILE in a launch)"
        )
    return calibration


def as_frame(picture: av.VideoFrame, stamp_ns: int, calibration: Calibration) -> Frame:
    """Upright, and scaled down in the same pass that converts its colours."""
    turns, (width, height) = picture.rotation // 90 % 4, working_size(picture.width, picture.height)
    image = np.ascontiguousarray(
        np.rot90(picture.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA"), turns)
    )
    full_size = (picture.height, picture.width) if turns % 2 else (picture.width, picture.height)
    return Frame(
        stamp_ns,
        image,
        None,
        replace(calibration, size=calibration.size or full_size).camera(image.shape[1], image.shape[0]),
    )


class Video(Recording):
    is_footage = True

    def __init__(self, path: Path, config: InputConfig, calibration: Calibration | None) -> None:
        if path.suffix.lower() == ".360":
            raise InputError(
                f"{path} is a 360-degree video, whose cube faces are no camera's view; record in HERO mode instead"
            )
        self.name, self.sensor = path.name, choose_sensor(config.sensor, [MONO], path)
        self._starts_s: dict[Path, float] = {}
        self.frame_count, start_s, payloads = 0, 0.0, list[Payload]()
        for chapter in chapters(path):
            try:
                with av.open(chapter) as container:
                    video = container.streams.video[0]
                    size, fps = (video.width, video.height), float(video.average_rate or 30)
                    duration_s = (
                        float(video.duration * video.time_base)
                        if video.duration and video.time_base
                        else (container.duration or 0) / av.time_base
                    )
                    self.frame_count += video.frames or round(duration_s * fps)
                payloads += read_payloads(chapter, start_s)
            except (av.FFmpegError, IndexError):
                if not self._starts_s:
                    raise InputError(
                        f"{path} is not a readable video; if the camera lost power, let it repair the file"
                    ) from None
                _log.warning("%s is not a readable video; stopping before it", chapter)
                break
            self._starts_s[chapter], start_s = start_s, start_s + duration_s
        settings = read_settings(path)
        self._calibration = for_clip(calibration or guessed_lens(settings), settings, size, fps, path.name)
        self._imu: Array | None = None
        self._read_telemetry(path, settings, payloads, config)

    def frames(self) -> Iterator[Frame]:
        imu = None
        for chapter, start_s in self._starts_s.items():
            with av.open(chapter) as container:
                video = container.streams.video[0]
                video.thread_type = "AUTO"
                first_s = float((video.start_time or 0) * (video.time_base or 0))
                for picture in _pictures(container, video, chapter):
                    frame = as_frame(picture, round((start_s + picture.time - first_s) * 1e9), self._calibration)
                    if self._imu is not None:
                        upright = from_twist(np.array([0, 0, -np.radians(picture.rotation), 0, 0, 0]))
                        imu = imu or RecordedImu(self._imu, upright)
                        frame = replace(frame, imu=imu.until(frame.stamp_ns))
                    yield frame

    def streams(self) -> dict[str, Array]:
        times_s = []
        for chapter, start_s in self._starts_s.items():
            with av.open(chapter) as container:
                packets = (
                    each
                    for each in container.demux(container.streams.video[0])
                    if each.pts is not None and each.time_base
                )
                times_s += [start_s + float(each.pts * each.time_base) for each in packets]  # type: ignore[operator]
        streams = {"video": np.sort(times_s)} | ({} if self._imu is None else {"IMU": self._imu[:, 0]})
        return {name: np.round(each * 1e9).astype(np.int64) for name, each in streams.items()}

    def _read_telemetry(self, path: Path, settings: Stream, payloads: list[Payload], config: InputConfig) -> None:
        if stabilisation(settings) not in ("", "no-eis"):
            _log.warning("%s is stabilised, so its IMU no longer describes the picture; going on by vision", path.name)
            return
        levels = [settings, *(payloads[0].streams if payloads else ())]
        if readout_ms := next(filter(None, (number(level, "SROT") for level in levels)), None):
            self._calibration = replace(self._calibration, readout_s=readout_ms / 1000)
        if config.imu:
            self._imu = imu_samples(payloads)
            self.has_imu = self._imu is not None
            if not self.has_imu:
                _log.warning(
                    "%s has no GoPro telemetry, which editing or exporting removes; going on by vision", path.name
                )


def _pictures(container: av.container.InputContainer, video: av.VideoStream, path: Path) -> Iterator[av.VideoFrame]:
    try:
        yield from (picture for picture in container.decode(video) if picture.pts is not None)
    except av.FFmpegError:
        _log.warning("%s is damaged; only what comes before that is used", path)
