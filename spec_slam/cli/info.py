"""`spec-slam info`"""

import logging
from argparse import Namespace
from itertools import islice

import numpy as np

from spec_slam.cli.settings import load_config
from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.io.recognise import bag_files, open_recording
from spec_slam.runtime.warnings import Warnings
from spec_slam.session.trial import trial_run
from spec_slam.types.frame import Frame
from spec_slam.types.trajectory import nearest_stamps

_SAMPLED_FRAMES = 60
_GAP_PERIODS, _LONG_GAP_S, _SLOW_HZ = 2.5, 0.5, 9.0


def execute(arguments: Namespace) -> int:
    config, problems = load_config(arguments), Warnings()
    logging.getLogger("spec_slam").propagate = False  # they are listed at the end instead
    if files := bag_files(arguments.input):
        print("Topics")
        for topic, (kind, count) in sorted(files.topics.items()):
            print(f"  {topic}  {kind}, {count} messages")
    try:
        recording = open_recording(arguments.input, config)
        streams = recording.streams()
        print("Streams")
        for name, stamps_ns in streams.items():
            print(f"  {name}  {_timing(name, stamps_ns, next(iter(streams.values())), problems.messages)}")
        frames = list(islice(recording.main_frames(), _SAMPLED_FRAMES))
        if not frames:
            raise InputError("no frame can be read")
        print("A run would use", *_rig(recording.sensor, frames), sep="\n  ")
        problems.messages += trial_run(recording, config)
        status = 0
    except InputError as error:
        problems.messages.append(str(error))
        status = 1
    print("To fix" if problems.messages else "Nothing to fix", *dict.fromkeys(problems.messages), sep="\n  ")
    return status


def _timing(name: str, stamps_ns: Array, first_stream_ns: Array, problems: list[str]) -> str:
    steps_s = np.diff(stamps_ns) * 1e-9
    if not (steps_s > 0).any():
        return f"{len(stamps_ns)} at one instant"
    period_s, faulty = np.median(steps_s[steps_s > 0]), (steps_s <= 0).sum()
    gaps_s = steps_s[steps_s > _GAP_PERIODS * period_s]
    text = f"{len(stamps_ns)} over {steps_s[steps_s > 0].sum():.1f} s at {1 / period_s:.1f} Hz"
    text += f"; {len(gaps_s)} gaps, up to {gaps_s.max():.2f} s" if len(gaps_s) else "; no gaps"
    if stamps_ns is not first_stream_ns and len(first_stream_ns):
        ordered_ns = np.sort(stamps_ns)
        offset_s = np.median(ordered_ns[nearest_stamps(first_stream_ns, ordered_ns)] - first_stream_ns) * 1e-9
        text += f"; typically {1e3 * offset_s:+.1f} ms from the nearest image"
        if abs(offset_s) > _LONG_GAP_S:
            problems.append(
                f"{name} is {offset_s:+.1f} s from the images; stamp both by one clock, for the whole recording"
            )
    elif 1 / period_s < _SLOW_HZ:
        problems.append(f"{name} has only {1 / period_s:.1f} frames a second; record 15 or more")
    if gaps_s.max(initial=0) > _LONG_GAP_S:
        problems.append(
            f"{name} pauses for up to {gaps_s.max():.1f} s; record to a faster disk, or compress the images"
        )
    if faulty:
        problems.append(f"{name} has {faulty} stamps that repeat or go backwards; fix the driver's clock")
    return text


def _rig(sensor: str, frames: list[Frame]) -> list[str]:
    lines = [f"sensor {sensor}", f"camera {_lens(frames[0].camera)}"]
    if right := next((frame.right for frame in frames if frame.right), None):
        lines.append(
            f"right camera {_lens(right.camera)}, {100 * np.linalg.norm(right.T_left_right[:3, 3]):.1f} cm away"
        )
    elif depths_m := [frame.depth_m[::8, ::8] for frame in frames if frame.depth_m is not None]:
        readings_m = np.concatenate([each[np.isfinite(each) & (each > 0)] for each in depths_m])
        typical = f", typically {np.median(readings_m):.1f} m" if len(readings_m) else ""
        lines.append(f"depth on {len(readings_m) / np.size(depths_m):.0%} of the pixels{typical}")
    forces = [row[4:] for frame in frames if frame.imu for row in frame.imu.samples]
    lines.append(f"the IMU, which feels {np.linalg.norm(forces, axis=1).mean():.1f} m/s^2" if forces else "no IMU")
    if any(frame.T_wheels_camera is not None for frame in frames):
        lines.append("wheel odometry")
    if (T_base_camera := frames[-1].T_base_camera) is not None:
        lines.append(f"the camera's mounting, {T_base_camera[2, 3]:.2f} m above the robot's base")
    if sensor == "mono" and not forces:
        lines.append("an arbitrary scale, unless tracking.camera_height_m is set")
    return lines


def _lens(camera: Camera) -> str:
    kind = "fisheye" if camera.fisheye else "pinhole"
    intrinsics = "fx {:.1f} fy {:.1f} cx {:.1f} cy {:.1f}".format(*camera.parameters[:4])
    text = f"{camera.width}x{camera.height} {kind}, {intrinsics}"
    text += f", distortion {' '.join(f'{each:.4g}' for each in camera.distortion) or 'none'}"
    text += ", as a first guess" * camera.is_guess
    return text + (f", readout {1e3 * camera.readout_s:.1f} ms" if camera.readout_s else "")
