"""Keeps things that move out of the map: a new landmark must also be where it belongs in an earlier view."""

from collections import deque

import numpy as np
from scipy.spatial.distance import cdist

from spec_slam.frontend.image.prepared_frame import View
from spec_slam.frontend.landmarks.patch_search import Search, search
from spec_slam.geometry.poses import Array, invert, separation
from spec_slam.solvers.matching import nearest_distances

_VIEWS, _MUCH_THE_SAME_RAD, _NEAR = 4, 0.08, 1.5
_BORDER_PX = 12
_FAINT = 5.0  # grey levels over three pixels, in a patch's weaker direction
_ASTRAY_PX, _SIGMAS = 0.5, 3.0
_NEIGHBOUR_RAD, _NEIGHBOUR_RATIO = 0.14, 0.2
_MOST_DOUBT, _BENEFIT = 0.5, 0.5
_MEMORY_NS, _SAME_CORNER_BITS = 2_000_000_000, 32
_RECOGNISED = 0.3  # of a known mover's corners


class Movers:
    def __init__(self) -> None:
        self._views: deque[tuple[View, Array]] = deque(maxlen=_VIEWS + 1)
        self._caught: deque[tuple[int, Array]] = deque(maxlen=4)
        """Stamps, and the descriptors of corners that moved then."""

    def remember(self, view: View, T_odom_camera: Array) -> None:
        self._views.append((view, T_odom_camera))

    def are_still(self, landmarks: Array) -> tuple[Array, Array]:
        """Which of the last view's new landmarks may be kept, and which were seen to keep their place."""
        (view, T_odom_camera), (earlier, T_odom_earlier) = self._views[-1], self._earlier()
        seen = search(earlier, landmarks, np.arange(len(landmarks)), invert(T_odom_earlier) @ T_odom_camera)
        confirmed = _is_in_place(seen, view.noise.pixel_sigma_px)
        was_in_view = earlier.camera.contains(seen.guesses, _BORDER_PX)
        astray = ~confirmed & (was_in_view | self._look_familiar(view, landmarks["descriptor"]))
        still = _vote(landmarks["position_m"], astray * _boldness(landmarks["patch"]), confirmed | astray)
        self._caught.append((view.frame.stamp_ns, landmarks["descriptor"][astray & ~still]))
        return still, confirmed

    def seem_still(self, view: View, descriptors: Array, points: Array) -> Array:
        """Without a pose, all that can be told is whether they look like what moved lately."""
        return _vote(points, self._look_familiar(view, descriptors), np.full(len(points), _RECOGNISED))

    def _earlier(self) -> tuple[View, Array]:
        """The oldest view that is still much the same, since the longer the wait, the slower the mover that shows."""
        *older, previous, (_, pose) = self._views
        alike = (each for each in older if np.dot(separation(pose, each[1]), (1, 1 / _NEAR)) < _MUCH_THE_SAME_RAD)
        return next(alike, previous)

    def _look_familiar(self, view: View, descriptors: Array) -> Array:
        caught = [each for stamp_ns, each in self._caught if abs(view.frame.stamp_ns - stamp_ns) < _MEMORY_NS]
        return nearest_distances(descriptors, np.concatenate([descriptors[:0], *caught])) <= _SAME_CORNER_BITS


def _is_in_place(seen: Search, sigma_px: float) -> Array:
    """Anywhere along the stretch that its unsure range allows."""
    offset_px, length_px = seen.pixels - seen.guesses, np.hypot(*seen.reach_px.T)[:, None]
    along = seen.reach_px / (length_px + 1e-9)
    offset_px -= along * np.clip((offset_px * along).sum(1, keepdims=True), -length_px, length_px)
    allowed_px2 = _ASTRAY_PX**2 + _SIGMAS**2 * sigma_px**2 + 4 * seen.variance_px2
    return seen.found & ((offset_px**2).sum(1) < allowed_px2)


def _boldness(patches: Array) -> Array:
    """From 0 to 1. Noise alone can hide a faint patch, and one on an edge slides along it: losing those says little."""
    coarse = patches[:, 5:16:2, 5:16:2].astype(np.float32)
    steps = np.stack([coarse[:, 1:, 1:] - coarse[:, :-1, :-1], coarse[:, 1:, :-1] - coarse[:, :-1, 1:]], 1)
    steps = steps.reshape(len(patches), 2, 25)
    weaker2 = np.linalg.eigvalsh(steps @ steps.transpose(0, 2, 1) / 25)[:, 0]
    return np.asarray(weaker2 / (weaker2 + _FAINT**2))


def _vote(points: Array, suspect: Array, heard: Array) -> Array:
    """Which are still. Blur can lose any one patch, so each is judged with those of its neighbours that are `heard`."""
    x, y, z = points.T
    places = np.column_stack([x / z / _NEIGHBOUR_RAD, y / z / _NEIGHBOUR_RAD, np.log(z) / _NEIGHBOUR_RATIO])
    nearness = np.exp(-0.5 * np.minimum(cdist(places, places, "sqeuclidean"), 50, dtype=np.float32))
    return np.asarray(nearness @ (suspect - _MOST_DOUBT * heard).astype(np.float32) < _MOST_DOUBT * _BENEFIT)
