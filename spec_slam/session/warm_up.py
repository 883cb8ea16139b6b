"""Compiles or loads every kernel, so that a node's first frame does not wait for it."""

from importlib import import_module

import cv2
import numpy as np

from spec_slam.config import STEREO, Config
from spec_slam.frontend.tracker import Tracker
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import make_pose
from spec_slam.solvers.matching import locate
from spec_slam.types.frame import Frame, RightImage
from spec_slam.types.messages import Keyframe


def warm_up_tracker(config: Config) -> list[Keyframe]:
    """Tracks a few frames of a synthetic wall. The keyframes that it returns can warm up a back end."""
    if config.input.imu:
        import_module("gtsam")
    stereo = config.input.sensor in ("", STEREO)
    config = Config().without_mask().updated({"dense.enabled": config.takes_snapshots})
    camera, tracker = Camera(256, 192, 200.0, 200.0, 127.5, 95.5), Tracker(config)
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (32, 64), np.uint8), (384, 192))
    depth_m = np.ones((192, 256), np.float32)
    frames = (Frame(1 + step * 33_000_000, wall[:, 4 * step :][:, :256].copy(), depth_m, camera) for step in range(16))
    keyframes = [keyframe for frame in frames if (keyframe := tracker.track(frame).keyframe)]
    if stereo:
        right = RightImage(wall[:, 20:276].copy(), camera, make_pose(np.eye(3), [0.1, 0, 0]))
        Tracker(config).track(Frame(1, wall[:, :256].copy(), None, camera, right=right))
    landmarks = keyframes[0].new_landmarks
    locate(keyframes[1].features, landmarks["descriptor"], landmarks["position_m"])
    return keyframes
