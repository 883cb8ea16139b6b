"""Refuses pictures between which the camera moved."""

from itertools import pairwise

import cv2
import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array

_PAIRS, _SIDE_PX = 6, 800
_LEAST_MATCHES, _MOVED_PX = 20, 2.0


def check_still(images: Array) -> None:
    """Shadows and highlights move independently. Only camera motion moves most corners together."""
    scale = min(1, _SIDE_PX / max(images.shape[1:]))
    orb = cv2.ORB.create(1500, nlevels=2, edgeThreshold=16, fastThreshold=8)
    numbers = np.unique(np.append(np.linspace(0, len(images) - 1, _PAIRS + 1).astype(int), min(1, len(images) - 1)))
    found = [orb.detectAndCompute(_evened(images[number], scale), np.zeros(0, np.uint8)) for number in numbers]
    for (first, second), ((corners, ours), (others, theirs)) in zip(pairwise(numbers), pairwise(found), strict=True):
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(ours, theirs) if len(corners) and len(others) else []
        pairs = np.array(
            [(corners[each.queryIdx].pt, others[each.trainIdx].pt) for each in matches if each.distance < 50]
        )
        if len(pairs) < _LEAST_MATCHES:
            continue
        agreeing = (
            cv2.estimateAffinePartial2D(pairs[:, 0].copy(), pairs[:, 1].copy(), ransacReprojThreshold=2)[1].ravel() > 0
        )
        shifts_px = np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1)
        moved = agreeing & (shifts_px > _MOVED_PX)
        if moved.sum() > max(_LEAST_MATCHES, 2 * (shifts_px <= _MOVED_PX).sum()):
            raise InputError(
                f"the camera moved by about {np.median(shifts_px[moved]) / scale:.0f} pixels between images "
                f"{first + 1} and {second + 1}; it must hold still while the light changes"
            )


def _evened(image: Array, scale: float) -> Array:
    """The surface's own pattern, without the light's broad changes."""
    logs = np.log(
        cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) + 0.05 * image.mean() + 1e-9
    )
    return np.clip(128 + 200 * (logs - cv2.GaussianBlur(logs, (0, 0), 4)), 0, 255).astype(np.uint8)
