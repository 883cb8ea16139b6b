"""The tracker. It works in the odom frame, so its pose never jumps; the back end's corrections move the map."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spec_slam.config import Config
from spec_slam.frontend.image.prepared_frame import View
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.init.monocular import Bootstrap
from spec_slam.frontend.keyframes import KeyframeMaker
from spec_slam.frontend.landmarks import evidence
from spec_slam.frontend.landmarks.depth_filter import narrow_ranges
from spec_slam.frontend.landmarks.dynamic_filter import Movers
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.landmarks.new_landmarks import Sightings, first_sightings
from spec_slam.frontend.motion_model import Motion
from spec_slam.frontend.pose_estimate import MIN_INLIERS, Fix
from spec_slam.frontend.pose_output import Placement
from spec_slam.frontend.pose_search import Locator
from spec_slam.frontend.result import State, TrackResult
from spec_slam.geometry.poses import Array, invert, scaled, to_twist
from spec_slam.solvers.pose import solve_pose
from spec_slam.solvers.residuals import ray_chi2
from spec_slam.types.frame import Frame, follows
from spec_slam.types.imu import INERTIAL
from spec_slam.types.messages import Keyframe, MapUpdate, move_landmarks
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork
from spec_slam.uncertainty.trust import slide_px2, trust

_TRIES_BEFORE_FRESH_START = 3
_MOST_COASTING_SIGMA_M = 0.5
_SOUGHT = 1.1  # landmarks, for each that is to be in view
_NO_SLIP = np.eye(4)


class Tracker:
    def __init__(self, config: Config, first_id: int = 0, founds_map: bool = True) -> None:
        """With `founds_map`, the first frame defines the map; otherwise the back end must place it."""
        self._config, self._start_state = config, State.TRACKING if founds_map else State.INITIALISING
        self._network = UncertaintyNetwork(config.mask.weights) if config.mask.network else None
        self._noise, self._map, self._motion, self._placement = SensorNoise(), LocalMap(), Motion(), Placement()
        self._movers = Movers()
        self._locator = Locator(self._motion, self._movers, round(_SOUGHT * config.tracking.features))
        self._keyframes = KeyframeMaker(self._motion, self._movers, config, first_id)
        self._view: View | None = None
        self._fix: Fix | None = None
        self._bootstrap: Bootstrap | None = None
        self._failures = 0

    def track(self, frame: Frame, announce: Callable[[TrackResult], None] = lambda _: None) -> TrackResult:
        """`announce` gets the pose as soon as it is known, before the slow work on a keyframe."""
        if not follows(frame.stamp_ns, self._view.frame.stamp_ns if self._view else None):
            return TrackResult(frame.stamp_ns, State.DROPPED)
        view = self._take_in(frame)
        fix = self._locator.locate(view, self._map)
        if fix is None:
            announce(result := self._go_on_blind(view))
            return result
        fix, slip = self._meet_dead_reckoning(view, fix)
        self._learn_from(view, fix)
        weights = self._trust_in(fix)
        covariance = fix.covariance(weights.mean())
        announce(result := self._result(view, covariance))
        if slip is not _NO_SLIP or self._keyframes.is_due(view, fix, weights.sum(), result.state is State.LOST):
            keyframe = self._add_keyframe(view, self._keyframes.sightings(view, fix, self._map), covariance, slip)
            result = self._result(view, covariance, keyframe)
        return replace(result, pixels=fix.pixels[fix.inliers], trust=weights)

    def apply(self, update: MapUpdate) -> None:
        """Takes the back end's map, placed so that the last frame's odometry stays exactly what it was."""
        if update.segment != self._keyframes.segment:
            return
        T_map_odom = update.T_map_odom
        if (fix := self._fix) is not None:
            _, ours, theirs = np.intersect1d(fix.weighted["id"], update.held["id"], return_indices=True)
            if len(ours) >= MIN_INLIERS:
                odometry = scaled(fix.T_odom_camera, update.scale)
                solution = solve_pose(update.held["position_m"][theirs], fix.weighted[ours], T_map_odom @ odometry)
                T_map_odom = solution.T_world_camera @ invert(odometry)
        self._map.absorb(update, T_map_odom, self._keyframes.next_id)
        self._placement.correct(update, T_map_odom, self._motion.T_odom_camera)
        self._motion.inertia.known = update.inertial
        self._motion.metres_per_unit = update.scale * update.is_metric

    @property
    def mask(self) -> Mask:
        """Of the last frame, for display. Tracking itself needs it only on keyframes."""
        assert self._view is not None
        return self._view.mask

    @property
    def segment(self) -> int:
        return self._keyframes.segment

    def start_at(self, T_odom_camera: Array, is_mounted: bool = True) -> None:
        """Before the first frame. A camera that is not mounted on a robot is levelled by its IMU, if it has one."""
        self._motion.T_odom_camera, self._keyframes.is_mounted = T_odom_camera, is_mounted

    def forget_place(self) -> None:
        """Odometry goes on from where it is, in a new segment that the back end must place."""
        self._map, self._fix, self._keyframes.segment = LocalMap(), None, -1
        self._placement.state = self._start_state = State.LOST

    def _take_in(self, frame: Frame) -> View:
        settings = self._config.tracking
        readout_s = frame.camera.readout_s if settings.readout_ms < 0 else settings.readout_ms / 1000
        if readout_s is not None:
            self._locator.shutter.fix_at(readout_s)
        if not self._keyframes.is_ranged and (frame.depth_m is not None or frame.right is not None):
            self._keyframes.is_ranged = True
            if self.segment >= 0:  # it began without depth, in another unit
                self.forget_place()
        self._motion.inertia.add(frame)
        self._view = View(frame, self._network, self._noise, settings.max_depth_m)
        return self._view

    def _learn_from(self, view: View, fix: Fix) -> None:
        self._motion.advance(view.frame, fix.T_odom_camera)
        self._fix, self._bootstrap, self._failures, view.skew = fix, None, 0, fix.skew
        self._locator.remember(view)
        self._locator.shutter.learn(self._motion.velocity, fix.solution.skew_deviations, fix.solution.skew_variances)
        narrow_ranges(self._map, fix, view.camera.focal_px)
        evidence.note_sightings(self._map, fix)
        if self._config.mask.record:
            evidence.note_consistency(self._map, fix, view)
        residuals = fix.solution.residuals
        self._noise.learn(ray_chi2(residuals), residuals[fix.weighted["inverse_depth_weight_m"] > 0, 2] ** 2)

    def _trust_in(self, fix: Fix) -> Array:
        return trust(slide_px2(self._map.landmarks["evidence"][fix.rows[fix.inliers]]))

    def _meet_dead_reckoning(self, view: View, fix: Fix) -> tuple[Fix, Array]:
        """Vision is back and disagrees a little. The landmarks move to odometry's side, so that it does not jump."""
        if not self._motion.is_coasting:
            return fix, _NO_SLIP
        reckoned = self._motion.measured_guess(view.frame)
        reckoned = self._motion.steady_guess(view.frame) if reckoned is None else reckoned
        slip = fix.T_odom_camera @ invert(reckoned)
        move_landmarks(self._map.landmarks, invert(slip))
        self._placement.T_map_odom = self._placement.T_map_odom @ scaled(slip, self._placement.scale)
        return replace(fix, solution=replace(fix.solution, T_world_camera=reckoned)), slip

    def _go_on_blind(self, view: View) -> TrackResult:
        """The old landmarks were not found. New ones are made if they can be; meanwhile other sensors may carry on."""
        is_coasting, view.skew = self._motion.coast(view.frame) and self.segment >= 0, np.zeros(6)
        is_bridged = is_coasting and self._motion.coasting_sigma_m() < _MOST_COASTING_SIGMA_M
        is_ranged = self._keyframes.is_ranged
        if result := self._start_from_depth(view, is_bridged) if is_ranged else self._start_from_motion(view):
            return result
        if not is_coasting:
            return TrackResult(view.frame.stamp_ns, State.LOST if self._placement.submap >= 0 else State.INITIALISING)
        result = self._result(view, self._motion.coasting_covariance())
        return replace(result, state=State.COASTING if is_bridged and result.state is State.TRACKING else State.LOST)

    def _start_from_depth(self, view: View, is_bridged: bool) -> TrackResult | None:
        """Once a few frames that were good enough have failed too. Across a bridged gap, the segment goes on."""
        seen = first_sightings(view, self._movers, self._config.tracking.features)
        self._failures += seen is not None
        if seen is None or (self.segment >= 0 and self._failures < _TRIES_BEFORE_FRESH_START):
            return None
        if is_bridged:
            keyframe = self._add_keyframe(view, seen, self._motion.coasting_covariance(), _NO_SLIP)
        else:
            keyframe = self._start_segment(view, seen)
        return self._resume(view, self._motion.T_odom_camera, keyframe)

    def _start_from_motion(self, view: View) -> TrackResult | None:
        start = self._bootstrap.advance(view) if self._bootstrap and not self._bootstrap.is_hopeless else None
        if self._bootstrap is None or self._bootstrap.is_hopeless:
            self._bootstrap = Bootstrap(view, self._config.tracking.features)
        if start is None:
            return None
        keyframe, origin = self._start_segment(start.view, start.sightings), self._motion.T_odom_camera
        earlier = tuple(
            self._placement.pose(stamp_ns, keyframe.id, origin @ pose) for stamp_ns, pose in start.path[:-1]
        )
        result = self._resume(view, origin @ start.path[-1][1], keyframe)
        (before_ns, before), (now_ns, now) = start.path[-2:]
        self._motion.velocity = to_twist(invert(before) @ now) * 1e9 / (now_ns - before_ns)
        return replace(result, earlier=earlier)

    def _start_segment(self, view: View, seen: Sightings) -> Keyframe:
        is_ranged, self._map = self._keyframes.is_ranged, LocalMap()
        if self._placement.submap < 0 and not self._keyframes.is_mounted:
            self._motion.stand_upright()
        self._keyframes.start_segment()
        self._motion.inertia.forget_poses()
        self._motion.inertia.known = np.zeros(0, INERTIAL)
        self._motion.metres_per_unit = float(is_ranged)
        keyframe = self._add_keyframe(view, seen, self._motion.blind_covariance(view.frame), _NO_SLIP)
        self._placement.start(keyframe.id, self._start_state, is_ranged, self._motion.T_odom_camera)
        self._start_state = State.LOST
        return keyframe

    def _resume(self, view: View, T_odom_camera: Array, keyframe: Keyframe) -> TrackResult:
        self._motion.advance(view.frame, T_odom_camera)
        self._locator.remember(view)
        self._fix, self._bootstrap, self._failures = None, None, 0
        return self._result(view, np.zeros((6, 6)), keyframe)

    def _add_keyframe(self, view: View, seen: Sightings, covariance: Array, slip: Array) -> Keyframe:
        self._placement.note_step(self._motion.T_odom_camera, covariance)
        return self._keyframes.make(view, seen, self._map, self._motion.T_odom_camera, covariance, slip)

    def _result(self, view: View, covariance: Array, keyframe: Keyframe | None = None) -> TrackResult:
        pose = self._placement.pose(view.frame.stamp_ns, self._keyframes.last_id, self._motion.T_odom_camera)
        return replace(self._placement.result(pose, covariance, self._motion.velocity), keyframe=keyframe)
