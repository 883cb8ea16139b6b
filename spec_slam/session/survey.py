"""What only a recording allows a single camera: finding its lens beforehand, and going back for what it missed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from tqdm import tqdm

from spec_slam.config import Config
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.io.recording import Recording, read_ahead
from spec_slam.session.slam import Slam
from spec_slam.types.frame import Frame
from spec_slam.types.messages import FramePose

_PASSES, _SETTLED, _ENOUGH_KEYFRAMES, _MOST_FRAMES = 3, 0.02, 150, 3000
_LONGEST_GAP, _MOST_OVERLAP, _OVERLAP_KEYFRAMES = 200, 120, 10
_MOST_MISFIT = 0.15  # of the overlap's extent


class _WithCamera(Recording):
    def __init__(self, recording: Recording, camera: Camera) -> None:
        self.name, self.frame_count, self.sensor = recording.name, recording.frame_count, recording.sensor
        self.has_imu, self._recording, self._camera = recording.has_imu, recording, camera

    def frames(self) -> Iterator[Frame]:
        return (replace(frame, camera=self._camera) for frame in self._recording.frames())


def calibrated(recording: Recording, config: Config | None = None) -> Recording:
    """If its lens is only a guess, its first part is tracked until the focal length has settled."""
    camera = next((frame.camera for frame in recording.frames()), None)
    for _ in range(_PASSES if camera and camera.is_guess else 0):
        assert camera is not None
        with Slam.in_process(_plain(config or Config())) as slam:
            keyframes, frames = 0, islice(_WithCamera(recording, camera).frames(), _MOST_FRAMES)
            for frame in tqdm(read_ahead(frames), "finding the lens", unit="frame", delay=1, leave=False):
                if (keyframes := keyframes + (slam.track(frame).keyframe is not None)) > _ENOUGH_KEYFRAMES:
                    break
            before, camera = camera, slam.refine_lens() or camera
        if abs(camera.fx / before.fx - 1) < _SETTLED:
            break
    return _WithCamera(recording, camera) if camera and camera.is_guess else recording


def go_back(slam: Slam, recording: Recording) -> None:
    """Frames that have no pose are tracked backwards, from those after them that have one."""
    log = slam.run_log
    stamps_ns, poses = log.frames["stamp_ns"], log.poses
    if not (np.diff(stamps_ns) > 0).all():
        return
    has_pose, frames, read = np.isin(stamps_ns, poses["stamp_ns"]), recording.main_frames(), 0
    for end in (np.flatnonzero(has_pose[1:] & ~has_pose[:-1]) + 1).tolist():
        start = max(int(np.flatnonzero(has_pose[:end]).max(initial=-1)) + 1, end - _LONGEST_GAP)
        known = np.flatnonzero(poses["stamp_ns"] >= stamps_ns[end])[:_MOST_OVERLAP]
        keyframes = np.unique(poses["keyframe_id"][known], return_inverse=True)[1]
        known = known[(poses["submap"][known] == poses["submap"][known[0]]) & (keyframes < _OVERLAP_KEYFRAMES)]
        stop = min(end + len(known), end + int(np.append(has_pose[end:], False).argmin()))
        stretch, read = list(islice(frames, start - read, stop - read)), stop
        for stamp_ns, pose in _backwards(
            _plain(slam.config), stretch, poses["stamp_ns"][known], poses["T_odom_camera"][known]
        ):
            log.recovered.add(FramePose(stamp_ns, int(poses["keyframe_id"][known[0]]), pose, -1, pose))


def _backwards(config: Config, frames: list[Frame], known_ns: Array, known: Array) -> list[tuple[int, Array]]:
    """The poses before the known ones, in their frame. None unless the two runs agree where they overlap."""
    turn_ns = frames[-1].stamp_ns + 1
    with Slam.in_process(config) as slam:
        for frame in reversed(frames):
            slam.track(Frame(turn_ns - frame.stamp_ns, frame.image, None, frame.camera))
        path = slam.finish().trajectory
    stamps_ns = turn_ns - path.stamps_ns
    _, ours, theirs = np.intersect1d(stamps_ns, known_ns, return_indices=True)
    if len(ours) < 3:
        return []
    scale_factor = np.sqrt(known[theirs, :3, 3].var(0).sum() / (path.poses[ours, :3, 3].var(0).sum() + 1e-18))
    poses = known[theirs[0]] @ scaled(invert(path.poses[ours[0]]) @ path.poses, scale_factor)
    misfit, extent = (each[:, :3, 3].var(0).sum() ** 0.5 for each in (poses[ours] - known[theirs], known[theirs]))
    is_wanted = (stamps_ns < known_ns[0]) & (misfit < _MOST_MISFIT * extent)
    return list(zip(stamps_ns[is_wanted].tolist(), poses[is_wanted], strict=True))


def _plain(config: Config) -> Config:
    off = ("dense.enabled", "objects.enabled", "map.localize", "map.pictures")
    return config.updated(dict.fromkeys(off, False) | {"map.path": "", "map.start_pose": ""})
