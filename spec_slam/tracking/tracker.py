"""The tracker. It works in the odom frame, so its pose never jumps; the back end's corrections move the map."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spec_slam.core.config import Config
from spec_slam.core.errors import InputError
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import T_BODY_OPTICAL, Array, from_twist, invert, to_twist, transform
from spec_slam.core.matching import locate
from spec_slam.core.messages import RECORD, FramePose, Keyframe, MapUpdate, move_landmarks
from spec_slam.core.pose_solver import solve_pose
from spec_slam.core.residuals import median, ray_chi2
from spec_slam.core.trust import sensor_depth_applies, slide_px2, trust
from spec_slam.tracking import evidence, flow
from spec_slam.tracking.fix import MIN_INLIERS, Fix, find_fix
from spec_slam.tracking.local_map import LocalMap
from spec_slam.tracking.new_landmarks import create_landmarks
from spec_slam.tracking.noise import SensorNoise
from spec_slam.tracking.ranging import narrow_ranges
from spec_slam.tracking.result import State, TrackResult
from spec_slam.tracking.shutter import Shutter
from spec_slam.tracking.stamps import follows
from spec_slam.tracking.view import View
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork

_MIN_START_LANDMARKS = 30
_TRIES_BEFORE_NEW_SEGMENT = 3
_LONGEST_PREDICTION_S = 0.35
_LOOKS = 2
_KEYFRAME_SHARE, _KEYFRAME_PARALLAX, _KEYFRAME_TURN_RAD = 0.7, 0.1, 0.25


@dataclass
class _Reference:
    """The last keyframe, as far as choosing the next one needs it."""

    id: int
    T_odom_camera: Array
    depth_m: float
    strength: float = 0.0


class Tracker:
    def __init__(self, config: Config, first_id: int = 0) -> None:
        """Keyframes and landmarks are numbered from `first_id`."""
        self._config, self._next_id = config, first_id
        self._network = UncertaintyNetwork(config.mask.weights) if config.mask.network else None
        self._noise, self._shutter, self._map = SensorNoise(), Shutter(), LocalMap()
        self._T_odom_camera, self._velocity = T_BODY_OPTICAL, np.zeros(6)
        self._T_map_odom, self._in_main_map = np.eye(4), True
        self._last_stamp_ns: int | None = None
        self._last_view: View | None = None
        self._last_fix: Fix | None = None
        self._reference: _Reference | None = None
        self._segment, self._submap, self._frames, self._failures = first_id, 0, 0, 0

    def start_at(self, T_odom_camera: Array) -> None:
        """Before the first frame. By default the camera starts at the origin, level and facing x."""
        self._T_odom_camera = T_odom_camera

    def track(self, frame: Frame) -> TrackResult:
        if not follows(frame.stamp_ns, self._last_stamp_ns):
            return TrackResult(frame.stamp_ns, State.DROPPED)
        self._last_stamp_ns = frame.stamp_ns
        view = self._view(frame)
        self._frames += 1
        fix = self._locate(view)
        if fix is None:
            return self._start_segment(view)
        self._advance(view, fix)
        weights = trust(slide_px2(self._map.landmarks["evidence"][fix.rows[fix.inliers]]))
        keyframe = self._make_keyframe(view, fix) if self._needs_keyframe(fix, float(weights.sum())) else None
        return self._result(view, fix.solution.covariance, fix.pixels[fix.inliers], weights, keyframe)

    def mask(self, frame: Frame) -> Mask:
        """For display. Tracking itself needs it only on keyframes."""
        view = self._last_view
        return (view if view and view.frame is frame else self._view(frame)).mask

    def apply(self, update: MapUpdate) -> None:
        """Takes the back end's map, placed so that the last frame's odometry stays exactly what it was."""
        if update.segment != self._segment:
            return
        T_odom_map = invert(update.T_map_odom)
        if (fix := self._last_fix) is not None:
            _, ours, theirs = np.intersect1d(fix.weighted["id"], update.landmarks["id"], return_indices=True)
            if len(ours) >= MIN_INLIERS:
                guess = update.T_map_odom @ fix.T_odom_camera
                solution = solve_pose(update.landmarks["position_m"][theirs], fix.weighted[ours], guess)
                T_odom_map = fix.T_odom_camera @ invert(solution.T_world_camera)
        landmarks = update.landmarks.copy()
        move_landmarks(landmarks, T_odom_map)
        self._map.replace(landmarks, update.keyframe_id)
        self._T_map_odom, self._submap, self._in_main_map = invert(T_odom_map), update.submap, update.is_main_map

    def _view(self, frame: Frame) -> View:
        return View(frame, self._network, self._noise, self._config.tracking.max_depth_m)

    def _elapsed_s(self, view: View) -> float:
        return (view.frame.stamp_ns - self._last_view.frame.stamp_ns) * 1e-9 if self._last_view else 0.0

    def _locate(self, view: View) -> Fix | None:
        best = None
        for T_odom_guess in self._guesses(view):
            best = max(best, self._fix(view, T_odom_guess), key=_support)
            if best is not None and best.is_strong:
                break
        return best if best is not None and best.is_credible else None

    def _guesses(self, view: View) -> Iterator[Array]:
        """Cheapest first: steady motion, then a sudden turn, then descriptors, which need no prior at all."""
        last, landmarks, elapsed_s = self._last_view, self._map.landmarks, self._elapsed_s(view)
        if last is None:
            return
        if view.camera != last.camera:
            raise InputError(f"the camera changed during the run, from {last.camera} to {view.camera}")
        merit = self._map.tracks["support"] * trust(slide_px2(landmarks["evidence"]))
        points = landmarks["position_m"][np.flatnonzero(merit > 0.6 * merit.sum() / (np.count_nonzero(merit) + 1))]

        def followed(T_last_camera: Array) -> Array:
            pose = self._T_odom_camera
            return flow.follow(last.pyramid, pose, points, view.pyramid, pose @ T_last_camera, view.camera)

        yield followed(from_twist(self._velocity * elapsed_s * (0 < elapsed_s < _LONGEST_PREDICTION_S)))
        yield followed(flow.turn_between(last.pyramid, view.pyramid, view.camera))
        if location := locate(view.features(), landmarks["descriptor"], landmarks["position_m"]):
            yield location.T_world_camera

    def _fix(self, view: View, T_odom_guess: Array) -> Fix | None:
        frame, best, budget = view.frame, None, 3 * self._config.tracking.features // 2
        view.skew, skew_doubt = self._shutter.predict(self._velocity_to(view, T_odom_guess))
        for _ in range(_LOOKS):
            velocity = self._velocity_to(view, T_odom_guess)
            if frame.depth_stamp_ns is not None:
                view.depth.T_depth_camera = from_twist(velocity * (frame.stamp_ns - frame.depth_stamp_ns) * 1e-9)
            fix = find_fix(view, self._map, T_odom_guess, skew_doubt, budget, self._frames)
            best = max(best, fix, key=_support)
            if fix is None or (fix.is_settled and fix.is_strong):
                break
            T_odom_guess, view.skew = fix.T_odom_camera, fix.skew
        return best

    def _velocity_to(self, view: View, T_odom_camera: Array) -> Array:
        elapsed_s = self._elapsed_s(view)
        if not 0 < elapsed_s < _LONGEST_PREDICTION_S:
            return np.zeros(6)
        return to_twist(invert(self._T_odom_camera) @ T_odom_camera) / elapsed_s

    def _advance(self, view: View, fix: Fix) -> None:
        self._velocity = self._velocity_to(view, fix.T_odom_camera)
        self._T_odom_camera, self._last_view, self._last_fix, self._failures = fix.T_odom_camera, view, fix, 0
        self._shutter.learn(self._velocity, fix.solution.skew_deviations, fix.solution.skew_variances)
        view.skew = fix.skew
        narrow_ranges(self._map, fix)
        evidence.note_sightings(self._map, fix)
        if self._config.mask.record:
            evidence.note_consistency(self._map, fix, view)
        residuals = fix.solution.residuals
        self._noise.learn(ray_chi2(residuals), residuals[fix.weighted["inverse_depth_weight_m"] > 0, 2] ** 2)

    def _needs_keyframe(self, fix: Fix, strength: float) -> bool:
        reference = self._reference
        assert reference is not None
        reference.strength = max(reference.strength, strength)
        moved = to_twist(invert(reference.T_odom_camera) @ fix.T_odom_camera)
        return bool(
            strength < _KEYFRAME_SHARE * reference.strength
            or fix.support < 0.1 * self._config.tracking.features
            or np.linalg.norm(moved[3:]) > _KEYFRAME_PARALLAX * reference.depth_m
            or np.linalg.norm(moved[:3]) > _KEYFRAME_TURN_RAD
        )

    def _make_keyframe(self, view: View, fix: Fix) -> Keyframe:
        rows, pixels, observations = fix.rows[fix.inliers], fix.pixels[fix.inliers], fix.observations[fix.inliers]
        view_dependence, depth_fault = view.mask.at(pixels)
        evidence.note_view_dependence(self._map, rows, view_dependence)
        known = self._map.landmarks["evidence"][rows]
        observations["inverse_depth_weight_m"] *= sensor_depth_applies(known) & (depth_fault < 0.5)
        depth_m = median(transform(invert(fix.T_odom_camera), self._map.landmarks["position_m"][rows])[:, 2])
        budget, weight = self._config.tracking.features, trust(slide_px2(known))
        wanted = max(budget - int((weight > 0.3).sum()), budget // 10)
        landmarks, first_seen = create_landmarks(view, pixels, wanted, budget, depth_m)
        return self._add_keyframe(view, observations, landmarks, first_seen, depth_m)

    def _start_segment(self, view: View) -> TrackResult:
        """Starts the first map; or a sub-map, once frames that were good enough have failed to find the old one."""
        budget, typical_m, first = self._config.tracking.features, view.depth.typical_m, self._reference is None
        failure = TrackResult(view.frame.stamp_ns, State.INITIALISING if first else State.LOST)
        if typical_m is None:
            return failure
        view.depth.T_depth_camera, view.skew = np.eye(4), np.zeros(6)
        landmarks, observations = create_landmarks(view, np.zeros((0, 2)), budget, budget, typical_m)
        ranged = np.linalg.norm(landmarks["spread_m"], axis=1) < 0.1 * landmarks["position_m"][:, 2]
        if ranged.sum() < _MIN_START_LANDMARKS:
            return failure
        self._failures += 1
        if not first and self._failures < _TRIES_BEFORE_NEW_SEGMENT:
            return failure
        self._map, self._segment, self._velocity = LocalMap(), self._next_id, np.zeros(6)
        self._last_view, self._last_fix, self._failures = view, None, 0
        self._T_map_odom, self._submap, self._in_main_map = np.eye(4), 0 if first else -1, first
        keyframe = self._add_keyframe(view, observations[:0], landmarks, observations, typical_m)
        pixels = view.camera.project(keyframe.new_landmarks["position_m"])
        return self._result(view, np.zeros((6, 6)), pixels, trust(slide_px2(landmarks["evidence"])), keyframe)

    def _add_keyframe(
        self, view: View, tracked: Array, landmarks: Array, first_seen: Array, depth_m: float
    ) -> Keyframe:
        """A keyframe's id follows its landmarks', so one comparison tells which landmarks an update covers."""
        keyframe_id = self._next_id + len(landmarks)
        landmarks["id"] = first_seen["id"] = np.arange(self._next_id, keyframe_id)
        self._next_id = keyframe_id + 1
        keyframe = Keyframe(
            id=keyframe_id,
            segment=self._segment,
            stamp_ns=view.frame.stamp_ns,
            T_odom_camera=self._T_odom_camera,
            focal_px=view.camera.focal_px,
            observations=np.concatenate([tracked, first_seen]),
            new_landmarks=landmarks.copy(),
            features=view.features(),
            records=self._map.landmarks[["id", "evidence"]].astype(RECORD),
        )
        move_landmarks(landmarks, self._T_odom_camera)
        self._map.add(landmarks)
        self._reference = _Reference(keyframe_id, self._T_odom_camera, depth_m)
        return keyframe

    def _result(
        self, view: View, covariance: Array, pixels: Array, weights: Array, keyframe: Keyframe | None
    ) -> TrackResult:
        assert self._reference is not None
        pose = FramePose(view.frame.stamp_ns, self._reference.id, self._T_odom_camera, self._submap, self._T_map_odom)
        state = State.TRACKING if self._in_main_map else State.LOST
        return TrackResult(pose.stamp_ns, state, pose, covariance, self._velocity, pixels, weights, keyframe)


def _support(fix: Fix | None) -> float:
    return -1.0 if fix is None else fix.support
