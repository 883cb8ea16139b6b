"""The tracker and the back end, wired together without ROS."""

import logging
import time
from pathlib import Path
from threading import Event
from typing import Any, Self

from spec_slam.backend.process import LocalBackend
from spec_slam.config import Config
from spec_slam.errors import ConfigError
from spec_slam.frontend.result import TrackResult
from spec_slam.frontend.rig import Rig
from spec_slam.geometry.camera import Camera, largest_shift_px
from spec_slam.geometry.poses import Array
from spec_slam.io.images import read_mask
from spec_slam.io.output import set_aside, writing_to
from spec_slam.mappers.objects.sighting import Detect
from spec_slam.mappers.reconstruction import check_mappers, load_detector
from spec_slam.report.notes import NoteTaker
from spec_slam.runtime.signals import uninterrupted
from spec_slam.session.results import MAP_FILE, Results, earlier_results
from spec_slam.session.session import Session
from spec_slam.types.frame import Frame
from spec_slam.types.hint import SIGMA_M, SIGMA_RAD, Hint
from spec_slam.types.messages import Keyframe
from spec_slam.types.trajectory import Trajectory

_log = logging.getLogger(__name__)

# Updates are applied at points fixed by the data, never by the clock, so that a run repeats exactly.
_FRAMES_PER_ANSWER = 3
_WRONG_LENS_PX, _KNOWN_FOCAL = 4.0, 0.015


class Slam(Session):
    """Takes frames in order, and gives the live pose of each. `finish` gives the corrected trajectory."""

    def __init__(
        self,
        config: Config | None = None,
        out: str | Path | None = None,
        detector: Detect | None = None,
        backend: LocalBackend | None = None,
    ) -> None:
        """With `out`, the map is saved in that folder as the run goes, and `finish` adds the other results.

        `detector` takes the place of the object detector that the config names.
        """
        config = config or Config()
        if config.map.localize and not config.map.path:
            raise ConfigError("there is no map to localise in; give one with --map or map.path")
        check_mappers(config)
        super().__init__(config, out, backend, (detector or load_detector(config)) if config.objects.enabled else None)
        self._frames_since_question: int | None = None
        self._single_camera: Camera | None = None
        self._focal_sigma, self._has_range = 0.0, False
        try:
            first_id = self._call("load", Path(config.map.path).expanduser()) if config.map.path else 0
            self._rig = Rig(config, first_id, founds_map=not first_id, mask=read_mask(config.input.mask))
            self._notes = NoteTaker(self._rig.main)
        except BaseException:
            self.close()
            raise

    @classmethod
    def in_process(cls, config: Config) -> Self:
        """For a short run, which is over before another process would have started."""
        from spec_slam.backend.map_session import MapSession

        return cls(config, backend=LocalBackend(MapSession(config)))

    def track(self, frame: Frame) -> TrackResult:
        self._check_open()
        began_s = time.perf_counter()
        self._has_range |= frame.depth_m is not None or frame.right is not None
        result, self._single_camera = self._rig.track(frame), None if self._has_range else frame.camera
        if not frame.camera_number:
            self.run_log.add(self._notes.note(frame, result, time.perf_counter() - began_s))
            self._log_poses(result)
        self._confer(result.keyframe)
        if result.keyframe is not None and result.T_map_camera is None:
            self._take_update()  # the place may be known now
        return result

    def set_pose(self, T_map_camera: Array, sigma_m: float = SIGMA_M, sigma_rad: float = SIGMA_RAD) -> None:
        """Says where the camera is. That holds from the next frames on, until the view refines or contradicts it."""
        self._call("hint", Hint(T_map_camera, sigma_m, sigma_rad))
        self._rig.forget_place()

    def refine_lens(self) -> Camera | None:
        """A single camera's, with its map; no frame may follow. Gives it unless it was given, and fits."""
        if (camera := self._single_camera) is None or self.config.map.path or not self.run_log.poses:
            return self.run_log.camera
        self._single_camera, (found, self._focal_sigma) = None, self._call("refine_lens", camera)
        self.run_log.camera = found if camera.is_guess or found != camera else None
        if not camera.is_guess and (shift_px := largest_shift_px(camera, found)) > _WRONG_LENS_PX:
            _log.warning(
                "the images contradict the calibration, by up to %.0f pixels; run again with calibration.yaml",
                shift_px,
            )
        return self.run_log.camera

    def finish(self, truth: Trajectory | None = None, stop: Event | None = None, **notes: Any) -> Results:
        if self.refine_lens() and self._focal_sigma > _KNOWN_FOCAL:
            _log.warning(
                "the camera turned too little to fix its focal length; the path may be stretched. Give --calibration"
            )
        return super().finish(truth, stop, **notes)

    def save_map(self, path: str | Path) -> None:
        self._call("save_copy", Path(path).expanduser())

    def _log_poses(self, result: TrackResult) -> None:
        if result.pose is not None:
            if not self.run_log.poses:
                self._claim_folder()
            for pose in (*result.earlier, result.pose):
                self.run_log.add_pose(pose, result.state)

    def _confer(self, keyframe: Keyframe | None) -> None:
        if self._frames_since_question is not None:
            self._frames_since_question += 1
            if keyframe is not None or self._frames_since_question >= _FRAMES_PER_ANSWER:
                self._take_update()
        if keyframe is not None:
            self._backend.ask("process", keyframe)
            self._frames_since_question = 0

    def _claim_folder(self) -> None:
        """Only once there is something to write, so that a run that fails at its start disturbs nothing."""
        if self.out:
            maps = [] if self.config.map.localize else [self.out / MAP_FILE]
            with writing_to(self.out):
                set_aside(self.out, earlier_results(self.out) + maps)
            for path in maps:
                self._call("write_to", path)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._check_open()
        if self._frames_since_question is not None:
            with uninterrupted():
                self._take_update()
        return super()._call(method, *arguments)

    def _take_update(self) -> None:
        self._frames_since_question = None
        self._rig.apply(self._backend.answer())
