"""The tracker. It works in the odom frame, so its pose never jumps; the back end's corrections move the map."""

from dataclasses import replace

import numpy as np

from spec_slam.core.config import Config
from spec_slam.core.frame import Frame
from spec_slam.core.geometry import Array, invert
from spec_slam.core.messages import FramePose, Keyframe, MapUpdate, move_landmarks
from spec_slam.core.pose_solver import solve_pose
from spec_slam.core.residuals import ray_chi2
from spec_slam.core.trust import slide_px2, trust
from spec_slam.tracking import evidence
from spec_slam.tracking.fix import MIN_INLIERS, Fix
from spec_slam.tracking.keyframes import KeyframeMaker
from spec_slam.tracking.local_map import LocalMap
from spec_slam.tracking.locator import Locator
from spec_slam.tracking.motion import Motion
from spec_slam.tracking.new_landmarks import Sightings, first_sightings
from spec_slam.tracking.noise import SensorNoise
from spec_slam.tracking.placement import Placement
from spec_slam.tracking.ranging import narrow_ranges
from spec_slam.tracking.result import State, TrackResult
from spec_slam.tracking.stamps import follows
from spec_slam.tracking.view import View
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork

_TRIES_BEFORE_FRESH_START = 3
_MOST_COASTING_SIGMA_M = 0.5
_NO_SLIP = np.eye(4)


class Tracker:
    def __init__(self, config: Config, first_id: int = 0, founds_map: bool = True) -> None:
        """With `founds_map`, the first frame defines the map; otherwise the back end must place it."""
        self._config, self._start_state = config, State.TRACKING if founds_map else State.INITIALISING
        self._network = UncertaintyNetwork(config.mask.weights) if config.mask.network else None
        self._noise, self._map, self._motion, self._placement = SensorNoise(), LocalMap(), Motion(), Placement()
        self._locator = Locator(self._motion, 3 * config.tracking.features // 2)
        self._keyframes = KeyframeMaker(config.tracking.features, first_id)
        self._view: View | None = None
        self._fix: Fix | None = None
        self._failures = 0

    def track(self, frame: Frame) -> TrackResult:
        if not follows(frame.stamp_ns, self._view.frame.stamp_ns if self._view else None):
            return TrackResult(frame.stamp_ns, State.DROPPED)
        self._view = view = View(frame, self._network, self._noise, self._config.tracking.max_depth_m)
        fix = self._locator.locate(view, self._map)
        if fix is None:
            return self._go_on_blind(view)
        fix, slip = self._meet_dead_reckoning(view, fix) if self._motion.is_coasting else (fix, _NO_SLIP)
        self._learn_from(view, fix)
        weights = trust(slide_px2(self._map.landmarks["evidence"][fix.rows[fix.inliers]]))
        is_lost, covariance, keyframe = self._placement.state is State.LOST, fix.covariance(weights.mean()), None
        if slip is not _NO_SLIP or self._keyframes.is_due(view, fix, float(weights.sum()), is_lost):
            keyframe = self._add_keyframe(view, self._keyframes.sightings(view, fix, self._map), covariance, slip)
        return replace(self._result(view, covariance, keyframe), pixels=fix.pixels[fix.inliers], trust=weights)

    def apply(self, update: MapUpdate) -> None:
        """Takes the back end's map, placed so that the last frame's odometry stays exactly what it was."""
        if update.segment != self._keyframes.segment:
            return
        T_map_odom = update.T_map_odom
        if (fix := self._fix) is not None:
            _, ours, theirs = np.intersect1d(fix.weighted["id"], update.held["id"], return_indices=True)
            if len(ours) >= MIN_INLIERS:
                solution = solve_pose(
                    update.held["position_m"][theirs], fix.weighted[ours], T_map_odom @ fix.T_odom_camera
                )
                T_map_odom = solution.T_world_camera @ invert(fix.T_odom_camera)
        self._map.absorb(update, invert(T_map_odom), self._keyframes.next_id)
        self._placement.correct(update, T_map_odom)

    @property
    def mask(self) -> Mask:
        """Of the last frame, for display. Tracking itself needs it only on keyframes."""
        assert self._view is not None
        return self._view.mask

    @property
    def segment(self) -> int:
        return self._keyframes.segment

    def start_at(self, T_odom_camera: Array) -> None:
        """Before the first frame. By default the camera starts at the origin, level and facing x."""
        self._motion.T_odom_camera = T_odom_camera

    def forget_place(self) -> None:
        """Odometry goes on from where it is, in a new segment that the back end must place."""
        self._map, self._fix, self._keyframes.segment = LocalMap(), None, -1
        self._placement.state = self._start_state = State.LOST

    def _learn_from(self, view: View, fix: Fix) -> None:
        self._motion.advance(view.frame, fix.T_odom_camera)
        self._fix, self._failures, view.skew = fix, 0, fix.skew
        self._locator.remember(view)
        self._locator.shutter.learn(self._motion.velocity, fix.solution.skew_deviations, fix.solution.skew_variances)
        narrow_ranges(self._map, fix)
        evidence.note_sightings(self._map, fix)
        if self._config.mask.record:
            evidence.note_consistency(self._map, fix, view)
        residuals = fix.solution.residuals
        self._noise.learn(ray_chi2(residuals), residuals[fix.weighted["inverse_depth_weight_m"] > 0, 2] ** 2)

    def _meet_dead_reckoning(self, view: View, fix: Fix) -> tuple[Fix, Array]:
        """Vision is back and disagrees a little. The landmarks move to odometry's side, so that it does not jump."""
        reckoned = self._motion.measured_guess(view.frame)
        reckoned = self._motion.steady_guess(view.frame) if reckoned is None else reckoned
        slip = fix.T_odom_camera @ invert(reckoned)
        move_landmarks(self._map.landmarks, invert(slip))
        self._placement.T_map_odom = self._placement.T_map_odom @ slip
        return replace(fix, solution=replace(fix.solution, T_world_camera=reckoned)), slip

    def _go_on_blind(self, view: View) -> TrackResult:
        """The old landmarks were not found. Once frames that were good enough have failed too, new ones are made."""
        started = self._keyframes.segment >= 0
        coasting = self._motion.coast(view.frame) and started
        covariance = self._motion.coasting_covariance() if coasting else np.zeros((6, 6))
        bridged = coasting and covariance[3:, 3:].trace() < 3 * _MOST_COASTING_SIGMA_M**2
        seen = first_sightings(view, self._config.tracking.features)
        self._failures += seen is not None
        if seen is None or (started and self._failures < _TRIES_BEFORE_FRESH_START):
            if not coasting:
                return TrackResult(
                    view.frame.stamp_ns, State.LOST if self._placement.submap >= 0 else State.INITIALISING
                )
            result = self._result(view, covariance, None)
            return replace(result, state=State.COASTING if bridged and result.state is State.TRACKING else State.LOST)
        if not bridged:
            self._map = LocalMap()
            self._keyframes.start_segment()
        self._motion.advance(view.frame, self._motion.T_odom_camera)
        self._locator.remember(view)
        self._fix, self._failures = None, 0
        keyframe = self._add_keyframe(view, seen, covariance, _NO_SLIP)
        if not bridged:
            self._placement.start(keyframe.id, self._start_state)
            self._start_state = State.LOST
        return self._result(view, np.zeros((6, 6)), keyframe)

    def _add_keyframe(self, view: View, seen: Sightings, covariance: Array, slip: Array) -> Keyframe:
        self._placement.note_step(self._motion.T_odom_camera, covariance)
        return self._keyframes.make(view, seen, self._map, self._motion.T_odom_camera, covariance, slip)

    def _result(self, view: View, covariance: Array, keyframe: Keyframe | None) -> TrackResult:
        placement, T_odom_camera = self._placement, self._motion.T_odom_camera
        pose = FramePose(
            view.frame.stamp_ns, self._keyframes.last_id, T_odom_camera, placement.submap, placement.T_map_odom
        )
        covariances = placement.covariances(T_odom_camera, covariance)
        return TrackResult(
            pose.stamp_ns, placement.state, pose, *covariances, covariance, self._motion.velocity, keyframe=keyframe
        )
