"""Rejects landmarks on moving objects: a new landmark must also be found at its predicted place in an earlier frame."""

from collections import deque

import numpy as np
from scipy.spatial.distance import cdist

from spec_slam.frontend.image.depth import no_planes
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.depth_filter import update_depth_filters
from spec_slam.frontend.landmarks.patch_search import Search, search
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array, invert, transform, view_change_rad
from spec_slam.solvers.matching import nearest_distances

_FRAMES, _MUCH_THE_SAME_RAD = 4, 0.08
_BORDER_PX = 12
_FAINT = 5.0  # grey levels over three pixels, in a patch's weaker direction
_DISPLACED_PX, _SIGMAS, _SAME_INVERSE_DEPTH_PER_M = 0.5, 3.0, 0.015
_NEIGHBOUR_RAD, _NEIGHBOUR_RATIO = 0.14, 0.2
_MAX_DYNAMIC_SHARE, _STATIC_PRIOR = 0.5, 0.5
_MEMORY_NS, _SAME_CORNER_BITS = 2_000_000_000, 32
_RECOGNISED = 0.3  # of a known moving object's corners


class DynamicFilter:
    def __init__(self) -> None:
        self._frames: deque[tuple[PreparedFrame, Array]] = deque(maxlen=_FRAMES + 1)
        self._known_dynamic: deque[tuple[int, Array]] = deque(maxlen=4)
        """Stamps, and the descriptors of corners that moved then."""

    @property
    def last(self) -> tuple[PreparedFrame, Array] | None:
        """The last frame whose pose vision gave, with that pose."""
        return self._frames[-1] if self._frames else None

    def remember(self, prepared: PreparedFrame, T_odom_camera: Array) -> None:
        self._frames.append((prepared, T_odom_camera))

    def are_static(self, landmarks: Array) -> tuple[Array, Array]:
        """Which of the last view's new landmarks may be kept, and which were seen to keep their place.

        That sighting also ranges those whose depth was a guess, or they would mislead the pose in a quick turn.
        """
        (prepared, T_odom_camera), (earlier, T_odom_earlier) = self._frames[-1], self._earlier()
        seen = search(earlier, landmarks, np.arange(len(landmarks)), invert(T_odom_earlier) @ T_odom_camera)
        confirmed = _is_in_place(seen, prepared.noise.pixel_sigma_px)
        was_in_view = earlier.camera.contains(seen.guesses, _BORDER_PX)
        displaced = ~confirmed & (was_in_view | self._match_known_dynamic(prepared, landmarks["descriptor"]))
        has_moved = _range_has_changed(
            prepared, earlier, landmarks["position_m"], invert(T_odom_earlier) @ T_odom_camera
        )
        suspect = np.maximum(displaced * _texture_strength(landmarks["patch"]), has_moved)
        confirmed, displaced = confirmed & ~has_moved, displaced | has_moved
        still = _vote(landmarks["position_m"], suspect, confirmed | displaced)
        self._known_dynamic.append((prepared.frame.stamp_ns, landmarks["descriptor"][displaced & ~still]))
        rows = np.flatnonzero(confirmed)
        sightings = earlier.observe(
            seen.pixels[rows], seen.covariance_px2[rows], seen.points[rows, 2], no_planes(len(rows))
        )
        update_depth_filters(
            landmarks, rows, sightings, invert(T_odom_camera) @ T_odom_earlier, prepared.camera.focal_px
        )
        return still, confirmed

    def seem_static(self, prepared: PreparedFrame, descriptors: Array, points: Array) -> Array:
        """Needs no pose: compares descriptors with those of corners that moved recently."""
        return _vote(points, self._match_known_dynamic(prepared, descriptors), np.full(len(points), _RECOGNISED))

    def _earlier(self) -> tuple[PreparedFrame, Array]:
        """The oldest frame with a similar pose. A longer interval reveals slower motion."""
        *older, previous, (_, pose) = self._frames
        alike = (each for each in older if view_change_rad(pose, each[1]) < _MUCH_THE_SAME_RAD)
        return next(alike, previous)

    def _match_known_dynamic(self, prepared: PreparedFrame, descriptors: Array) -> Array:
        caught = [
            each for stamp_ns, each in self._known_dynamic if abs(prepared.frame.stamp_ns - stamp_ns) < _MEMORY_NS
        ]
        return nearest_distances(descriptors, np.concatenate([descriptors[:0], *caught])) <= _SAME_CORNER_BITS


def _is_in_place(seen: Search, sigma_px: float) -> Array:
    """Whether each was found on the epipolar segment that its range uncertainty allows."""
    offset_px, length_px = seen.pixels - seen.guesses, np.hypot(*seen.reach_px.T)[:, None]
    along = seen.reach_px / (length_px + 1e-9)
    offset_px -= along * np.clip((offset_px * along).sum(1, keepdims=True), -length_px, length_px)
    allowed_px2 = _DISPLACED_PX**2 + _SIGMAS**2 * sigma_px**2 + 4 * seen.variance_px2
    return seen.found & ((offset_px**2).sum(1) < allowed_px2)


def _range_has_changed(now: PreparedFrame, earlier: PreparedFrame, points: Array, T_earlier_now: Array) -> Array:
    """Somebody who walks ahead hardly moves in the image, but keeps their distance when they should come nearer."""
    if not now.depth.every_frame:
        return np.zeros(len(points), bool)
    here = now.depth.planes(rays := points[:, :2] / points[:, 2:])
    moved = transform(T_earlier_now, points_at(rays, 1 / np.maximum(here.inverse_depth_per_m, 1e-3)))
    there = earlier.depth.planes(moved[:, :2] / moved[:, 2:])
    misfit_per_m = np.abs(there.inverse_depth_per_m - 1 / moved[:, 2])
    weights_m = np.minimum(*(now.noise.depth_weights(each, None) for each in (here, there)))
    is_off = (misfit_per_m * weights_m > 2 * _SIGMAS) & (
        misfit_per_m > _SAME_INVERSE_DEPTH_PER_M * (1 + 1 / moved[:, 2])
    )
    return is_off & (misfit_per_m * moved[:, 2] < _NEIGHBOUR_RATIO)  # further off, something else has hidden it


def _texture_strength(patches: Array) -> Array:
    """From 0 to 1. Faint patches and patches on edges are often lost by chance, so their loss counts less."""
    coarse = patches[:, 5:16:2, 5:16:2].astype(np.float32)
    steps = np.stack([coarse[:, 1:, 1:] - coarse[:, :-1, :-1], coarse[:, 1:, :-1] - coarse[:, :-1, 1:]], 1)
    steps = steps.reshape(len(patches), 2, 25)
    weaker2 = np.linalg.eigvalsh(steps @ steps.transpose(0, 2, 1) / 25)[:, 0]
    return np.asarray(weaker2 / (weaker2 + _FAINT**2))


def _vote(points: Array, suspect: Array, heard: Array) -> Array:
    """Which points are static. Blur can lose any one patch, so each takes a vote among its `heard` neighbours."""
    x, y, z = points.T
    places = np.column_stack([x / z / _NEIGHBOUR_RAD, y / z / _NEIGHBOUR_RAD, np.log(z) / _NEIGHBOUR_RATIO])
    nearness = np.exp(-0.5 * np.minimum(cdist(places, places, "sqeuclidean"), 50, dtype=np.float32))
    return np.asarray(
        nearness @ (suspect - _MAX_DYNAMIC_SHARE * heard).astype(np.float32) < _MAX_DYNAMIC_SHARE * _STATIC_PRIOR
    )
