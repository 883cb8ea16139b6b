"""Training samples from a user's recording. They have no labels: our own poses give D3VO's residual."""

from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, separation
from spec_slam.training.uncertainty.samples import HEIGHT, WIDTH, Shot, blank_sample, mismatch_with, photometric_targets
from spec_slam.types.frame import Frame
from spec_slam.types.trajectory import Trajectory
from spec_slam.uncertainty.inputs import shrink

_STEP_M, _BASELINE_M, _WIDEST_TURN_RAD = 0.02, 0.08, 0.4
_NEIGHBOURS = 20


def recorded_samples(frames: Iterable[Frame], trajectory: Trajectory) -> Iterator[Array]:
    """One for each step that the camera moved, against the latest view far enough away for glare to have slid."""
    poses = dict(zip(trajectory.stamps_ns.tolist(), trajectory.poses, strict=True))
    earlier: deque[Shot] = deque(maxlen=_NEIGHBOURS)
    for frame in frames:
        pose = poses.get(frame.stamp_ns)
        if (
            pose is None
            or frame.depth_m is None
            or (earlier and separation(earlier[0].T_world_camera, pose)[1] < _STEP_M)
        ):
            continue
        view, camera = _cropped(frame, pose)
        for neighbour in earlier:
            turn_rad, baseline_m = separation(neighbour.T_world_camera, pose)
            if baseline_m > _BASELINE_M and turn_rad < _WIDEST_TURN_RAD:
                sample = blank_sample()
                sample["rgb"], sample["depth_m"] = view.rgb, view.depth_m
                sample["residual"], sample["contrast"] = photometric_targets(view, neighbour, camera)
                sample["mismatch"] = mismatch_with(view, neighbour, camera)
                yield sample
                break
        earlier.appendleft(view)


def _cropped(frame: Frame, pose: Array) -> tuple[Shot, Camera]:
    """The middle of the frame at the samples' size, without lens distortion."""
    scale = max(WIDTH / frame.camera.width, HEIGHT / frame.camera.height)
    small = frame.camera.resized(round(scale * frame.camera.width), round(scale * frame.camera.height))
    camera = Camera(WIDTH, HEIGHT, small.fx, small.fy, (WIDTH - 1) / 2, (HEIGHT - 1) / 2)
    rgb, depth_m = shrink(frame.image, frame.depth_m, (small.width, small.height))
    pixels = np.nan_to_num(small.project(camera.pixel_rays().reshape(-1, 3)), nan=-9).astype(np.float32)
    maps = pixels[:, 0].reshape(HEIGHT, WIDTH), pixels[:, 1].reshape(HEIGHT, WIDTH)
    rgb = cv2.remap(rgb, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Shot(rgb, cv2.remap(depth_m.astype(np.float32), *maps, cv2.INTER_NEAREST), pose), camera
