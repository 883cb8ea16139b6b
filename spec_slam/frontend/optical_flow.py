"""A first pose for a frame, from optical flow since the last one.

Neighbouring frames are blurred alike and flow has a wide reach, so this bridges the fast turns that
patch alignment alone would not.
"""

import cv2
import numpy as np

from spec_slam.frontend.image.pyramid import Pyramid
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, from_twist, invert, transform
from spec_slam.solvers.pose import solve_pose
from spec_slam.solvers.residuals import median
from spec_slam.types.messages import OBSERVATION
from spec_slam.types.table import at_most

_LEVEL = 2
_POINTS, _MIN_POINTS = 80, 8
_SIGMA_PX, _SHIFT_SHARE = 0.5, 0.005
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05)


def turn_between(before: Pyramid, now: Pyramid, camera: Camera) -> Array:
    """T_before_now, if the camera only panned and tilted. It is rough, but reaches half an image and ignores blur."""
    thumbnails = [cv2.pyrDown(pyramid.levels[-1]).astype(np.float32) for pyramid in (before, now)]
    edges = [cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 4) for image in thumbnails]
    edges = [np.tanh(image / (image.std() + 1e-3)) for image in edges]  # so that one lamp cannot outvote the room
    height, width = edges[0].shape
    margin = (height // 2,) * 2 + (width // 2,) * 2
    overlap = np.outer(*(size - np.abs(np.arange(-(size // 2), size // 2 + 1)) for size in (height, width)))
    scores = cv2.matchTemplate(cv2.copyMakeBorder(edges[0], *margin, cv2.BORDER_CONSTANT), edges[1], cv2.TM_CCORR)
    down, across = np.unravel_index(np.argmax(scores / np.sqrt(overlap)), scores.shape)
    pan, tilt = (
        (across - width // 2) * camera.width / width / camera.fx,
        (down - height // 2) * camera.height / height / camera.fy,
    )
    return from_twist(np.array([-np.arctan(tilt), np.arctan(pan), 0, 0, 0, 0]))


def follow(
    before: Pyramid, T_odom_before: Array, points: Array, now: Pyramid, T_odom_guess: Array, camera: Camera
) -> Array:
    """`points`, in the odom frame, were visible before. Gives the guess back if too few can be followed."""
    start, guess = (camera.project(transform(invert(pose), points)) for pose in (T_odom_before, T_odom_guess))
    rows = np.flatnonzero(camera.contains(start) & camera.contains(guess))
    if len(rows) < _MIN_POINTS:
        return T_odom_guess
    rows = at_most(rows, _POINTS)
    start, guess = (now.to_level(pixels[rows], _LEVEL).astype(np.float32) for pixels in (start, guess))
    images = before.levels[_LEVEL], now.levels[_LEVEL]
    end, status, _ = cv2.calcOpticalFlowPyrLK(
        *images,
        start,
        guess,
        winSize=(12, 12),
        maxLevel=3,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-5,
    )
    end = now.from_level(end.reshape(-1, 2), _LEVEL)
    followed = (status.ravel() > 0) & camera.contains(end)
    if followed.sum() < _MIN_POINTS:
        return T_odom_guess
    observations = np.zeros(followed.sum(), OBSERVATION)
    observations["ray"] = camera.rays(end[followed])
    observations["ray_covariance"][:, ::2] = (_SIGMA_PX / camera.focal_px) ** 2
    points = points[rows[followed]]
    # A few clustered points confuse turning with sliding, and a camera turns far more suddenly than it slides.
    shift_sigma = _SHIFT_SHARE * median(np.linalg.norm(points - T_odom_guess[:3, 3], axis=1))
    return solve_pose(points, observations, T_odom_guess, shift_sigma=shift_sigma).T_world_camera
