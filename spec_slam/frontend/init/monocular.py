"""Initialises a single camera: corners are tracked until there is enough parallax to triangulate them."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from spec_slam.frontend.image.alignment import align
from spec_slam.frontend.image.features import cut_patches
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.init.two_view import TwoViews, explanations, refined, unexplained_by_turning_rad
from spec_slam.frontend.landmarks.new_landmarks import Sightings, choose_corners, initial_sightings, landmarks_at
from spec_slam.geometry.camera import points_at
from spec_slam.geometry.poses import Array, invert, scaled, separation
from spec_slam.solvers.pose import solve_pose
from spec_slam.types.messages import OBSERVATION, move_landmarks

_MIN_TRACKS, _MIN_SHARE_LEFT, _VAGUEST_PX2 = 30, 0.2, 0.5
_MIN_PARALLAX_RAD, _RANGED_SHARE, _MIN_RANGED = 0.03, 0.25, 20
_MIN_UNEXPLAINED_RAD = 0.007
_SIGMA_PX, _CLEARLY_MOVED_PX = 0.5, 6.0
_RIVAL_SHARE, _SAME_HEADING, _TIE, _CLEAR_LEAD = 0.75, 0.95, 1.05, 1.3
_TYPICAL_DEPTH = 2.0  # the map's unit, chosen to be roughly a metre indoors
_REMEMBERED_FRAMES = 300


@dataclass(frozen=True)
class Start:
    prepared: PreparedFrame
    """The first of the views, which becomes the keyframe."""
    sightings: Sightings
    path: list[tuple[int, Array]]
    """The stamp and T_first_camera of every view up to the present one."""

    def scaled(self, factor: float) -> "Start":
        landmarks = self.sightings.landmarks.copy()
        move_landmarks(landmarks, np.eye(4), factor)
        sightings = self.sightings._replace(landmarks=landmarks, depth_m=factor * self.sightings.depth_m)
        return Start(self.prepared, sightings, [(stamp_ns, scaled(pose, factor)) for stamp_ns, pose in self.path])


class MonocularInitialiser:
    def __init__(self, prepared: PreparedFrame, budget: int) -> None:
        self._first = self._last = prepared
        self._corners = choose_corners(prepared, np.zeros((0, 2)), budget, budget)
        self._patches = cut_patches(prepared.pyramid, self._corners)
        self._alive = np.ones(len(self._corners), bool)
        self._pixels = self._corners["pixel"].astype(np.float32)
        self._rays = prepared.camera.rays(self._pixels)
        self._history = deque([(prepared.frame.stamp_ns, self._rays)], maxlen=_REMEMBERED_FRAMES)

    @property
    def has_failed(self) -> bool:
        return bool(self._alive.sum() < max(_MIN_TRACKS, _MIN_SHARE_LEFT * len(self._alive)))

    def advance(self, prepared: PreparedFrame) -> Start | None:
        self._follow(prepared)
        if self.has_failed:
            return None
        first, second = self._rays[self._alive], self._history[-1][1][self._alive]
        if np.quantile(unexplained_by_turning_rad(first, second), 0.6) < _MIN_UNEXPLAINED_RAD:
            return None
        candidates = explanations(first, second, prepared.camera.focal_px)
        chosen = self._choose(self._as_wheels_say(candidates) or candidates)
        return None if chosen is None else self._start(chosen)

    def _follow(self, prepared: PreparedFrame) -> None:
        """Flow finds each corner roughly. Aligning the first view's patch then places it without drift."""
        rows, (before, now) = np.flatnonzero(self._alive), (each.pyramid.levels[0] for each in (self._last, prepared))
        start = self._pixels[rows]
        guesses = cv2.calcOpticalFlowPyrLK(before, now, start, start.copy(), winSize=(15, 15), maxLevel=4)[0]
        affine = cv2.estimateAffine2D(self._corners["pixel"][rows], guesses.astype(float), method=cv2.LMEDS)[0]
        warps = prepared.pyramid.scales[self._corners["level"][rows], :, None] * (
            np.eye(2) if affine is None else affine[:, :2].T
        )
        found, pixels, covariance_px2 = align(
            prepared.pyramid, self._patches[rows], warps, guesses.astype(float), np.zeros((len(rows), 2))
        )
        self._alive[rows] = found & (covariance_px2[:, 0] + covariance_px2[:, 2] < _VAGUEST_PX2)
        self._pixels[rows], self._last = pixels, prepared
        # What has stayed in its pixel while most of the view has moved is fixed to the camera.
        moved_px = np.linalg.norm(self._pixels - self._corners["pixel"], axis=1)
        if self._alive.any() and np.median(moved_px[self._alive]) > _CLEARLY_MOVED_PX:
            self._alive &= moved_px > _SIGMA_PX
        self._history.append((prepared.frame.stamp_ns, prepared.camera.rays(self._pixels)))

    def _as_wheels_say(self, candidates: list[TwoViews]) -> list[TwoViews]:
        first, last = self._first.frame.T_wheels_camera, self._last.frame.T_wheels_camera
        if first is None or last is None:
            return []
        shift_m = (invert(last) @ first)[:3, 3]
        return [
            each
            for each in candidates
            if each.T_second_first[:3, 3] @ shift_m > _SAME_HEADING * np.linalg.norm(shift_m)
        ]

    def _choose(self, candidates: list[TwoViews]) -> TwoViews | None:
        """Where two motions fit, the views between may tell them apart; failing that, the smaller turn wins."""
        if not candidates or candidates[0].fits.mean() < 0.6:
            return None
        distinct: list[TwoViews] = []
        for each in candidates:
            if each.fits.sum() > _RIVAL_SHARE * candidates[0].fits.sum() and all(
                _differ(each, other) for other in distinct
            ):
                distinct.append(each)
        ats = np.unique(np.linspace(0, len(self._history) - 1, 5).round().astype(int))[1:]
        later, sigma = [self._history[at][1][self._alive] for at in ats], _SIGMA_PX / self._first.camera.focal_px
        good, costs = zip(
            *(refined(each, self._rays[self._alive], later, list(ats / ats[-1]), sigma) for each in distinct),
            strict=True,
        )
        misfits = np.array(costs)
        best = good[misfits.argmin()]
        rivals = np.array([_differ(each, best) for each in good])
        lead = misfits[rivals].min(initial=np.inf) / misfits.min()
        if lead < _TIE:
            tied = (each for each, misfit in zip(good, misfits, strict=True) if misfit < _TIE * misfits.min())
            best = min(tied, key=lambda each: separation(np.eye(4), each.T_second_first)[0])
        ranged = best.fits & (best.parallax_rad > _MIN_PARALLAX_RAD * (2 if lead < _CLEAR_LEAD else 1))
        return best if ranged.sum() >= max(_MIN_RANGED, _RANGED_SHARE * best.fits.sum()) else None

    def _locate(self, views: TwoViews, rays: Array, guess: Array) -> Array:
        """T_first_camera of a view, in baselines."""
        points = points_at(self._rays[self._alive], 1 / np.maximum(views.inverse_depth, 1e-4))
        observations = np.zeros(len(points), OBSERVATION)
        observations["ray"] = rays[self._alive]
        observations["ray_covariance"][:, ::2] = (_SIGMA_PX / self._first.camera.focal_px) ** 2
        return solve_pose(points, observations, guess).T_world_camera

    def _start(self, views: TwoViews) -> Start:
        path, pose = [], invert(views.T_second_first)
        baseline = _TYPICAL_DEPTH * max(float(np.median(views.inverse_depth[views.fits])), 0.01)
        for stamp_ns, rays in reversed(self._history):
            pose = self._locate(views, rays, pose)
            path.append((stamp_ns, scaled(pose, baseline)))
        inverse_depth = np.maximum(views.inverse_depth[views.fits] / baseline, 0.02 / _TYPICAL_DEPTH)
        # Well beyond the noise of one ray, since the motion itself is still rough.
        sigma = np.clip(0.003 / (views.parallax_rad[views.fits] + 1e-6), 0.06, 0.5)
        corners = self._corners[self._alive][views.fits]
        observations = self._first.observe(corners["pixel"], np.zeros((len(corners), 3)))
        landmarks = landmarks_at(self._first, corners, observations["ray"], inverse_depth, sigma, None)
        return Start(self._first, initial_sightings(landmarks, observations, _TYPICAL_DEPTH), path[::-1])


def _differ(a: TwoViews, b: TwoViews) -> bool:
    return bool(a.T_second_first[:3, 3] @ b.T_second_first[:3, 3] < _SAME_HEADING)
