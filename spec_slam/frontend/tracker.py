"""The tracker. It works in the odom frame, so its pose never jumps; the back end's corrections move the map."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spec_slam.config import Config
from spec_slam.frontend.image.fixed_pattern import FixedPattern
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.image.projector import ProjectorFilter
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.image.stereo import StereoReader
from spec_slam.frontend.image.stereo_check import StereoCheck
from spec_slam.frontend.init.bridge import Bridge
from spec_slam.frontend.init.monocular import MonocularInitialiser
from spec_slam.frontend.keyframes import KeyframeMaker
from spec_slam.frontend.landmarks.dynamic_filter import DynamicFilter
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.landmarks.new_landmarks import Sightings, first_sightings
from spec_slam.frontend.motion.camera_check import CameraCheck, contradicts
from spec_slam.frontend.motion.motion_model import MotionModel
from spec_slam.frontend.pose_estimate import MIN_INLIERS, PoseEstimate
from spec_slam.frontend.pose_output import PoseOutput
from spec_slam.frontend.pose_search import PoseSearch
from spec_slam.frontend.result import State, TrackResult
from spec_slam.geometry.poses import Array, invert, scaled
from spec_slam.solvers.pose import solve_pose
from spec_slam.solvers.residuals import squared_lengths
from spec_slam.types.frame import Frame, follows
from spec_slam.types.messages import FramePose, Keyframe, MapUpdate
from spec_slam.uncertainty.network import Mask, UncertaintyNetwork
from spec_slam.uncertainty.trust import slide_px2, trust

_log = logging.getLogger(__name__)

_TRIES_BEFORE_FRESH_START = 3
_MOST_COASTING_SIGMA_M = 0.5
_SOUGHT = 1.1  # landmarks, for each that is to be in view
_NO_SLIP = np.eye(4)


class Tracker:
    def __init__(self, config: Config, first_id: int = 0, founds_map: bool = True, mask: Array | None = None) -> None:
        """With `founds_map`, the first frame defines the map; otherwise the back end must place it.

        `mask` is false where the image is to be ignored.
        """
        self._config, self._start_state = config, State.TRACKING if founds_map else State.INITIALISING
        self._network = UncertaintyNetwork(config.mask.weights) if config.mask.network else None
        self._noise, self._map, self._motion, self._output = (
            SensorNoise(),
            LocalMap(),
            MotionModel(),
            PoseOutput(config.tracking.calibration_error),
        )
        self._dynamic_filter = DynamicFilter()
        self._search = PoseSearch(self._motion, self._dynamic_filter, round(_SOUGHT * config.tracking.features))
        self._keyframes = KeyframeMaker(self._motion, self._dynamic_filter, config, first_id)
        self._prepared: PreparedFrame | None = None
        self._estimate: PoseEstimate | None = None
        self._initialiser: MonocularInitialiser | None = None
        self._bridge: Bridge | None = None
        self._failures, self._was_blind = 0, False
        self._check, self._stereo_check, self._fixed = CameraCheck(self._motion), StereoCheck(), FixedPattern(mask)
        self._projector = ProjectorFilter()

    def track(self, frame: Frame, announce: Callable[[TrackResult], None] = lambda _: None) -> TrackResult:
        """`announce` gets the pose as soon as it is known, before the slow work on a keyframe."""
        if not follows(frame.stamp_ns, self._prepared.frame.stamp_ns if self._prepared else None):
            return TrackResult(frame.stamp_ns, State.DROPPED)
        prepared = self._take_in(frame)
        return replace(self._track(prepared, announce), find_mask=prepared.mask_finder())

    def _track(self, prepared: PreparedFrame, announce: Callable[[TrackResult], None]) -> TrackResult:
        frame = prepared.frame
        is_faulty = self._check.is_frozen(frame)
        estimate = None if is_faulty else self._search.locate(prepared, self._map)
        is_faulty |= self._check.is_outvoted(frame, estimate.T_odom_camera if estimate else None)
        if estimate is None or is_faulty:
            announce(result := self._track_without_map(prepared, may_restart=not is_faulty))
            return result
        estimate, slip = self._meet_dead_reckoning(prepared, estimate)
        self._learn_from(prepared, estimate)
        weights = self._trust_in(estimate)
        covariance = estimate.covariance(weights.mean())
        announce(result := self._result(prepared, covariance))
        if slip is not _NO_SLIP or self._keyframes.is_due(
            prepared, estimate, weights.sum(), result.state is State.LOST or self._output.is_provisional
        ):
            keyframe = self._add_keyframe(
                prepared, self._keyframes.sightings(prepared, estimate, self._map), covariance, slip
            )
            result = self._result(prepared, covariance, keyframe)
        return replace(result, pixels=estimate.pixels[estimate.inliers], trust=weights)

    def apply(self, update: MapUpdate) -> None:
        """Takes the back end's map, placed so that the last frame's odometry stays exactly what it was."""
        if update.segment != self._keyframes.segment:
            return
        T_map_odom = update.T_map_odom
        if (estimate := self._estimate) is not None:
            _, ours, theirs = np.intersect1d(estimate.weighted["id"], update.held["id"], return_indices=True)
            if len(ours) >= MIN_INLIERS:
                odometry = scaled(estimate.T_odom_camera, update.scale)
                solution = solve_pose(update.held["position_m"][theirs], estimate.weighted[ours], T_map_odom @ odometry)
                T_map_odom = solution.T_world_camera @ invert(odometry)
        self._map.absorb(update, T_map_odom, self._keyframes.next_id)
        self._output.correct(update, T_map_odom, self._motion.T_odom_camera)
        self._motion.calibrate(update)
        self._noise.set_depth_offset(update.depth_offset_per_m)

    @property
    def mask(self) -> Mask:
        """Of the last frame, for display. Tracking itself needs it only on keyframes."""
        assert self._prepared is not None
        return self._prepared.mask

    @property
    def segment(self) -> int:
        return self._keyframes.segment

    def start_at(self, T_odom_camera: Array) -> None:
        """Before the first frame. A frame's own `T_base_camera` overrides it."""
        self._motion.start_at(T_odom_camera)

    def forget_place(self) -> None:
        """Odometry goes on from where it is, in a new segment that the back end must place."""
        self._map, self._estimate, self._bridge, self._start_state = LocalMap(), None, None, State.LOST
        self._keyframes.end_segment()
        self._output.lose_place()

    def _take_in(self, frame: Frame) -> PreparedFrame:
        settings = self._config.tracking
        readout_s = frame.camera.readout_s if settings.readout_ms < 0 else settings.readout_ms / 1000
        if readout_s is not None:
            self._search.shutter.fix_at(readout_s)
        if not self._keyframes.is_ranged and (frame.depth_m is not None or frame.right is not None):
            self._keyframes.set_ranged()
            if self.segment >= 0:  # it began without depth, in another unit
                self.forget_place()
        self._motion.add(frame)
        image = self._projector.apply(frame.image)
        self._prepared = PreparedFrame(frame, self._network, self._noise, settings.max_depth_m, self._fixed, image)
        return self._prepared

    def _learn_from(self, prepared: PreparedFrame, estimate: PoseEstimate) -> None:
        self._motion.advance(prepared.frame, estimate.T_odom_camera)
        self._recover(estimate)
        self._fixed.remember(prepared.pyramid, estimate.T_odom_camera[:3, :3], prepared.camera.focal_px)
        prepared.set_skew(estimate.skew)
        self._keyframes.show_motion(prepared, estimate.T_odom_camera)
        self._dynamic_filter.remember(prepared, estimate.T_odom_camera)
        self._search.shutter.learn(
            self._motion.velocity, estimate.solution.skew_deviations, estimate.solution.skew_variances
        )
        self._map.note_frame(estimate, prepared.camera.focal_px)
        if self._config.mask.record:
            self._map.note_consistency(estimate, self._noise.pixel_sigma_px)
        residuals = estimate.solution.residuals
        self._noise.learn(
            squared_lengths(residuals), residuals[estimate.weighted["inverse_depth_weight_m"] > 0, 2] ** 2
        )

    def _recover(self, estimate: PoseEstimate | None) -> None:
        self._estimate, self._initialiser, self._bridge, self._failures, self._was_blind = (
            estimate,
            None,
            None,
            0,
            False,
        )

    def _trust_in(self, estimate: PoseEstimate) -> Array:
        return trust(slide_px2(self._map.landmarks["evidence"][estimate.rows[estimate.inliers]]))

    def _meet_dead_reckoning(self, prepared: PreparedFrame, estimate: PoseEstimate) -> tuple[PoseEstimate, Array]:
        """After coasting, shifts the landmarks instead of the pose, so that odometry does not jump."""
        if not self._motion.is_coasting:
            return estimate, _NO_SLIP
        reckoned = self._motion.measured_guess(prepared.frame)
        reckoned = self._motion.constant_velocity_guess(prepared.frame) if reckoned is None else reckoned
        slip = estimate.T_odom_camera @ invert(reckoned)
        self._map.move(invert(slip))
        self._output.note_slip(slip)
        return replace(estimate, solution=replace(estimate.solution, T_world_camera=reckoned)), slip

    def _track_without_map(self, prepared: PreparedFrame, may_restart: bool) -> TrackResult:
        """The local map was not found: starts a new one if possible, and otherwise coasts on the other sensors."""
        is_coasting = self._motion.coast(prepared.frame) and self.segment >= 0
        prepared.set_skew(np.zeros(6))
        is_bridged = is_coasting and self._motion.coasting_sigma_m() < _MOST_COASTING_SIGMA_M
        if may_restart and self._keyframes.is_ranged:
            self._check_pair(prepared)
            seen = first_sightings(prepared, self._dynamic_filter, self._config.tracking.features)
            self._failures, self._was_blind = self._failures + (seen is not None), self._was_blind or seen is None
            is_displaced = is_bridged and seen is not None and self._is_contradicted(prepared)
            is_bridged &= not is_displaced
            if seen is not None and (self.segment < 0 or self._failures >= _TRIES_BEFORE_FRESH_START):
                return self._start_from_depth(prepared, seen, is_bridged, is_displaced)
        elif may_restart and (started := self._start_from_motion(prepared)):
            return started
        if not is_coasting:
            return TrackResult(prepared.frame.stamp_ns, State.LOST if self._output.submap >= 0 else State.INITIALISING)
        result = self._result(prepared, self._motion.coasting_covariance())
        return replace(result, state=State.COASTING if is_bridged and result.state is State.TRACKING else State.LOST)

    def _is_contradicted(self, prepared: PreparedFrame) -> bool:
        if (last := self._dynamic_filter.last) is None:
            return False
        return contradicts(prepared, self._map, last[1], self._motion.T_odom_camera, self._was_blind)

    def _start_from_depth(
        self, prepared: PreparedFrame, seen: Sightings, is_bridged: bool, is_displaced: bool
    ) -> TrackResult:
        """If coasting bridged the gap, the segment continues."""
        if is_displaced:
            _log.warning("the view contradicts the wheels and the IMU; has the robot been moved?")
            self._motion.note_displaced()
        if is_bridged:
            keyframe = self._add_keyframe(prepared, seen, self._motion.coasting_covariance(), _NO_SLIP)
        else:
            keyframe = self._start_segment(prepared, seen)
        return self._resume(prepared, self._motion.T_odom_camera, keyframe)

    def _start_from_motion(self, prepared: PreparedFrame) -> TrackResult | None:
        if self._estimate and self._dynamic_filter.last and not self._initialiser and not self._motion.is_coasting:
            self._bridge = Bridge(
                *self._dynamic_filter.last, self._estimate.points[self._estimate.inliers], self._motion.velocity
            )
        if self._bridge:
            self._bridge.advance(prepared)
        start = self._initialiser.advance(prepared) if self._initialiser and not self._initialiser.has_failed else None
        if self._initialiser is None or self._initialiser.has_failed:
            self._initialiser = MonocularInitialiser(prepared, self._config.tracking.features)
        if start is None:
            return None
        bridge, earlier = self._bridge, tuple[FramePose, ...]()
        if bridge and (reached := bridge.reach(start)):
            _log.warning("tracking broke and was bridged by rough matches, so the scale may have changed there")
            at, scale_factor, covariance = reached
            earlier = tuple(
                self._output.pose(stamp_ns, self._keyframes.last_id, pose) for stamp_ns, pose in bridge.path[1:at]
            )
            start, self._map = start.scaled(scale_factor), LocalMap()
            self._motion.start_at(bridge.path[at][1])
            keyframe = self._add_keyframe(start.prepared, start.sightings, covariance, _NO_SLIP)
        else:
            keyframe = self._start_segment(start.prepared, start.sightings)
        origin = self._motion.T_odom_camera
        earlier += tuple(self._output.pose(stamp_ns, keyframe.id, origin @ pose) for stamp_ns, pose in start.path[:-1])
        result = self._resume(prepared, origin @ start.path[-1][1], keyframe)
        self._motion.take_velocity_from(start.path)
        return replace(result, earlier=earlier)

    def _start_segment(self, prepared: PreparedFrame, seen: Sightings) -> Keyframe:
        is_ranged, self._map = self._keyframes.is_ranged, LocalMap()
        if self._output.submap < 0:
            self._motion.start_from(prepared.frame)
        self._keyframes.start_segment()
        self._motion.start_segment(is_ranged)
        keyframe = self._add_keyframe(prepared, seen, self._motion.unobserved_covariance(prepared.frame), _NO_SLIP)
        self._output.start(keyframe.id, self._start_state, is_ranged, self._motion.T_odom_camera)
        self._start_state = State.LOST
        return keyframe

    def _resume(self, prepared: PreparedFrame, T_odom_camera: Array, keyframe: Keyframe) -> TrackResult:
        self._motion.advance(prepared.frame, T_odom_camera)
        self._dynamic_filter.remember(prepared, T_odom_camera)
        self._recover(None)
        return self._result(prepared, np.zeros((6, 6)), keyframe)

    def _add_keyframe(self, prepared: PreparedFrame, seen: Sightings, covariance: Array, slip: Array) -> Keyframe:
        if len(seen.tracked):
            self._check_pair(prepared)
        self._output.note_step(self._motion.T_odom_camera, covariance, seen.depth_m)
        return self._keyframes.make(prepared, seen, self._map, self._motion.T_odom_camera, covariance, slip)

    def _check_pair(self, prepared: PreparedFrame) -> None:
        if isinstance(prepared.depth, StereoReader) and self._stereo_check.is_due():
            self._stereo_check.check(*prepared.depth.rectified_pair())

    def _result(self, prepared: PreparedFrame, covariance: Array, keyframe: Keyframe | None = None) -> TrackResult:
        pose = self._output.pose(prepared.frame.stamp_ns, self._keyframes.last_id, self._motion.T_odom_camera)
        motion = self._motion.velocity, self._motion.velocity_covariance(covariance)
        return replace(self._output.result(pose, covariance, *motion), keyframe=keyframe)
