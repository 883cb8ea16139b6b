"""From a video or a bag of a still scene, one picture for each state of the light."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import av
import cv2
import numpy as np

from spec_slam.config import RGBD, Config, InputConfig
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.bags.bag_files import BagFiles
from spec_slam.io.bags.ros_messages import encoding_of, image_of, labels_of
from spec_slam.io.bags.topics import IMAGE_TYPES
from spec_slam.io.calibration import Calibration
from spec_slam.io.recognise import bag_files, open_recording

_MOST_PICTURES, _DEPTH_FRAMES = 128, 9
_SAME_LIGHT = 0.015


class Footage:
    def __init__(self, path: Path, config: InputConfig) -> None:
        self.calibration: Calibration | None = None
        self.depth_m: Array | None = None
        files = bag_files(path)
        if not files and path.is_dir():
            raise InputError(f"{path} has no images; expected a folder of them, an image, a video or a bag")
        self.pictures = _each_lighting(self._from_bag(path, files, config) if files else _from_video(path))
        if not self.pictures:
            raise InputError(f"{path} has no images")

    def _from_bag(self, path: Path, files: BagFiles, config: InputConfig) -> Iterator[Array]:
        firsts = files.firsts([topic for topic, (kind, _) in files.topics.items() if kind in IMAGE_TYPES])
        # Elsewhere 16 bits mean depth; here they may be the pictures.
        pictures = [topic for topic in firsts if "depth" not in topic]
        topic = config.colour_topic or (pictures[0] if len(pictures) == 1 else "")
        if topic not in firsts or len(firsts) > len(pictures):
            recording = open_recording(path, Config(input=replace(config, imu=False)))
            frames = list(islice(recording.main_frames(), _DEPTH_FRAMES))
            if frames and recording.sensor == RGBD:
                camera, self.depth_m = (
                    frames[0].camera,
                    np.median([np.nan_to_num(np.asarray(frame.depth_m)) for frame in frames], axis=0),
                )
                self.calibration = Calibration(path.name, tuple(camera.parameters[:4]))
            return (frame.image for frame in recording.main_frames())
        read = labels_of if "16" in encoding_of(firsts[topic]) and not hasattr(firsts[topic], "format") else image_of
        return (read(message, topic) for _, _, message in files.messages([topic]))


def _from_video(path: Path) -> Iterator[Array]:
    try:
        with path.open("rb") as file, av.open(file, "r") as video:
            for frame in video.decode(video=0):
                yield frame.to_ndarray(format="rgb48le" if frame.format.components[0].bits > 12 else "rgb24")
    except (av.FFmpegError, OSError, IndexError) as error:
        raise InputError(f"cannot read {path} as a video: {error}") from None


def _each_lighting(frames: Iterator[Array]) -> list[Array]:
    """The mean of each run of like frames. Where lamps are held, a run of one frame is a lamp switching."""
    reference: Array = np.zeros(0)
    number = 0

    def lighting(frame: Array) -> int:
        nonlocal reference, number
        small = cv2.resize(frame, (48, 48), interpolation=cv2.INTER_AREA).astype(np.float32)
        if not number or np.abs(small - reference).mean() > _SAME_LIGHT * reference.mean():
            reference, number = small, number + 1
        return number

    runs, stride = list[tuple[Array, int]](), 1
    for at, (_, run) in enumerate(groupby(frames, lighting)):
        first, count = next(run), 1
        total = first.astype(np.float32)
        for frame in run:
            total, count = total + frame, count + 1
        if at % stride == 0:
            runs.append(((total / count + 0.5).astype(first.dtype), count))
        if len(runs) > 2 * _MOST_PICTURES:
            runs, stride = runs[::2], 2 * stride
    is_held = sum(count for _, count in runs if count > 2) > 0.7 * sum(count for _, count in runs)
    kept = [picture for picture, count in runs if count > 1 or not is_held]
    return kept[:: (len(kept) - 1) // _MOST_PICTURES + 1] if kept else []
