"""The RealSense SDK's own recordings."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyrealsense2 as rs

from spec_slam.config import Config
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.calibration import Calibration
from spec_slam.io.realsense.device import RealSense, local_context
from spec_slam.io.recording import Recording
from spec_slam.types.frame import Frame

_DRAIN_S = 0.2


class RealSenseFile(Recording):
    def __init__(self, path: Path, config: Config, calibration: Calibration | None) -> None:
        self.name, self._path, self._config, self._calibration = path.name, path, config, calibration
        camera, _, duration_s = self._open()
        self.sensor, self.has_imu, self._T_link_camera = camera.sensor, camera.has_imu, camera.T_link_camera()
        self.frame_count = max(1, round(duration_s * camera.frame_rate))

    def mounting(self) -> Array | None:
        return self._T_link_camera

    def frames(self) -> Iterator[Frame]:
        camera, has_ended, _ = self._open()
        for frame in camera.frames(has_ended):
            if self._calibration:
                frame = replace(frame, camera=self._calibration.camera(frame.camera.width, frame.camera.height))
            yield frame

    def streams(self) -> dict[str, Array]:
        (camera, has_ended, _), stamps_ns = self._open(), defaultdict(list)
        for (kind, index), stamp_ns, _ in camera.readings(has_ended):
            stamps_ns[f"{kind.name}{index or ''}"].append(stamp_ns)
        return {
            name: np.array(stamps_ns[name])
            for name in sorted(stamps_ns, key=lambda name: name in ("gyro", "accel", "depth"))
        }

    def _open(self) -> tuple[RealSense, Callable[[float], bool], float]:
        try:
            playback = local_context().load_device(str(self._path))
            playback.set_real_time(False)
            playback.pause()  # or the first sensor to start would run ahead of the others
            camera = RealSense(playback, self._config)
        except RuntimeError as error:
            raise InputError(f"the RealSense SDK cannot play {self._path}: {' '.join(str(error).split())}") from None

        def has_ended(pause_s: float) -> bool:
            return pause_s > _DRAIN_S and playback.current_status() == rs.playback_status.stopped

        return camera, has_ended, playback.get_duration().total_seconds()
