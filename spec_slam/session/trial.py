"""Finds what a run would stumble over, by reading every frame and tracking the first of them."""

from collections import Counter

from spec_slam.config import MONO, Config
from spec_slam.errors import InputError
from spec_slam.io.recording import Recording, read_ahead
from spec_slam.session.slam import Slam
from spec_slam.session.survey import calibrated
from spec_slam.types.frame import Frame

_TRACKED_NS, _TRACKED_FRAMES = 10_000_000_000, 100
_TOLERATED_SHARE = 0.05


def trial_run(recording: Recording, config: Config) -> list[str]:
    """The problems that are not logged. What a run would refuse is raised."""
    recording = calibrated(recording, config) if recording.sensor == MONO else recording
    counts, first, first_pose_ns = Counter[str](), None, None
    with Slam(config.updated({"dense.enabled": False, "objects.enabled": False})) as slam:
        for frame in read_ahead(recording.main_frames()):
            first = first or frame
            if frame.camera != first.camera:
                raise InputError(f"the camera changes during the recording, from {first.camera} to {frame.camera}")
            counts.update(["frames", *_lacks(frame, recording)])
            if (
                first_pose_ns is None
                or counts["tried"] < _TRACKED_FRAMES
                or 0 <= frame.stamp_ns - first_pose_ns < _TRACKED_NS
            ):
                counts["tried"] += 1
                if slam.track(frame).pose and first_pose_ns is None:
                    first_pose_ns = frame.stamp_ns
        tracked = len(slam.finish().trajectory)
    if not tracked:
        raise InputError("no frame has enough texture and depth, or motion, to track")
    total, tried = counts.pop("frames"), counts.pop("tried")
    problems = [
        f"{count} of {total} frames have no {what}"
        for what, count in counts.items()
        if count > 1 + _TOLERATED_SHARE * total
    ]
    if tracked < (1 - _TOLERATED_SHARE) * tried:
        problems.append(
            f"only {tracked} of the first {tried} frames can be tracked in one map; move more slowly, in more light"
        )
    return problems


def _lacks(frame: Frame, recording: Recording) -> list[str]:
    has_range = frame.right is not None or (frame.depth_m is not None and (frame.depth_m[::8, ::8] > 0).any())
    lacks = {
        "depth or second image; check that both streams are whole, on one clock": recording.sensor != MONO
        and not has_range,
        "IMU readings": recording.has_imu and frame.imu is None,
        "wheel odometry; it must come at 2 Hz or more, on the camera's clock": recording.has_wheels
        and frame.T_wheels_camera is None,
    }
    return [what for what, is_lacking in lacks.items() if is_lacking]
