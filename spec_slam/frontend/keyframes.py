"""When to make a keyframe, and what goes into it."""

import numpy as np

from spec_slam.config import Config
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.landmarks.dynamic_filter import DynamicFilter
from spec_slam.frontend.landmarks.local_map import LocalMap
from spec_slam.frontend.landmarks.new_landmarks import Sightings, choose_corners, create_landmarks
from spec_slam.frontend.motion.motion_model import MotionModel
from spec_slam.frontend.pose_estimate import PoseEstimate
from spec_slam.frontend.snapshots import take_snapshot
from spec_slam.frontend.wall_scan import scan_walls
from spec_slam.geometry.poses import Array, invert, separation, transform
from spec_slam.solvers.residuals import median
from spec_slam.types.messages import RECORD, WALL_POINT, Keyframe, move_landmarks
from spec_slam.uncertainty.network import Mask
from spec_slam.uncertainty.trust import depth_is_faulty, sensor_depth_applies, slide_px2, trust

_SHARE, _PARALLAX, _TURN_RAD = 0.55, 0.22, 0.4
# A single camera's scale passes only through landmarks that three keyframes see.
_TRIANGULATING_PARALLAX, _TRIANGULATING_TURN_RAD, _WELL_RANGED = 0.07, 0.15, 0.03
_TRUSTED = 0.3
_CREEPING_NS, _CREEPING_NOVELTY = 4_000_000_000, 0.25  # so that a slow camera's map is saved as it goes, too
_FIRST_INTERVAL_NS, _LOST_INTERVAL_NS, _IMU_INTERVAL_NS = 30_000_000, 300_000_000, 500_000_000


class KeyframeMaker:
    def __init__(self, motion: MotionModel, dynamic_filter: DynamicFilter, config: Config, first_id: int) -> None:
        """Keyframes and landmarks are numbered from `first_id`."""
        self._budget, self.next_id, self.segment = config.tracking.features, first_id, -1
        self._takes_snapshots = config.takes_snapshots
        self._motion, self._dynamic_filter, self.is_ranged = motion, dynamic_filter, False
        self._last: Keyframe | None = None
        self._last_mask: Mask | None = None
        self._strength, self._count = 0.0, 0

    @property
    def last_id(self) -> int:
        return self.next_id - 1

    def start_segment(self) -> None:
        self.segment, self._count = self.next_id, 0

    def end_segment(self) -> None:
        self.segment = -1

    def set_ranged(self) -> None:
        self.is_ranged = True

    def show_motion(self, prepared: PreparedFrame, T_odom_camera: Array) -> None:
        if self._last and self._last_mask:
            prepared.compare_with(
                self._last_mask, invert(self._last.T_odom_camera) @ T_odom_camera, self._last.typical_depth
            )

    def is_due(self, prepared: PreparedFrame, estimate: PoseEstimate, strength: float, is_lost: bool) -> bool:
        """While lost, keyframes come even if the camera stands still, since each is a try at recognising the place."""
        assert self._last is not None
        self._strength = max(self._strength, strength)
        turn_rad, shift_m = separation(self._last.T_odom_camera, estimate.T_odom_camera)
        age_ns = abs(prepared.frame.stamp_ns - self._last.stamp_ns)
        parallax, turn = (
            (_PARALLAX, _TURN_RAD) if self.is_ranged else (_TRIANGULATING_PARALLAX, _TRIANGULATING_TURN_RAD)
        )
        novelty = max(shift_m / (parallax * self._last.typical_depth), turn_rad / turn)
        return (
            strength < _SHARE * self._strength
            or estimate.support < 0.1 * self._budget
            or novelty > (1 if age_ns < _CREEPING_NS else _CREEPING_NOVELTY)
            or (is_lost and age_ns > min(_LOST_INTERVAL_NS, (1 + self._count) * _FIRST_INTERVAL_NS))
            or (self._motion.imu.has_news and age_ns > _IMU_INTERVAL_NS)
        )

    def sightings(self, prepared: PreparedFrame, estimate: PoseEstimate, local_map: LocalMap) -> Sightings:
        """What the frame tracked, and new landmarks to fill the gaps."""
        rows, pixels, tracked = (
            estimate.rows[estimate.inliers],
            estimate.pixels[estimate.inliers],
            estimate.observations[estimate.inliers],
        )
        points = estimate.points[estimate.inliers]
        if not prepared.depth.every_frame:
            depths = ["inverse_depth_per_m", "inverse_depth_weight_m"]
            tracked[depths] = prepared.observe(pixels, np.zeros((len(rows), 3)), points[:, 2])[depths]
        view_dependence, depth_fault = prepared.mask.at(pixels)
        local_map.note_view_dependence(rows, view_dependence)
        known = local_map.landmarks["evidence"][rows]
        tracked["inverse_depth_weight_m"] *= sensor_depth_applies(known) & ~depth_is_faulty(depth_fault)
        wanted = max(self._budget - int((trust(slide_px2(known)) > _TRUSTED).sum()), self._budget // 10)
        corners = choose_corners(prepared, pixels, wanted, self._budget)
        landmarks, first_seen = create_landmarks(prepared, corners, points[points[:, 2] > 0])
        still, landmarks["evidence"]["hits"] = self._dynamic_filter.are_static(landmarks)
        return Sightings(tracked, landmarks.compress(still), first_seen[still], median(points[:, 2]))

    def make(
        self,
        prepared: PreparedFrame,
        seen: Sightings,
        local_map: LocalMap,
        T_odom_camera: Array,
        covariance: Array,
        slip: Array,
    ) -> Keyframe:
        """A keyframe's id follows its landmarks', so one comparison tells which landmarks an update covers."""
        keyframe_id = self.next_id + len(seen.landmarks)
        seen.landmarks["id"] = seen.first_seen["id"] = np.arange(self.next_id, keyframe_id)
        snapshot = self._snapshot(prepared, seen, local_map, T_odom_camera) if self._takes_snapshots else b""
        self._last = Keyframe(
            id=keyframe_id,
            segment=self.segment,
            stamp_ns=prepared.frame.stamp_ns,
            T_odom_camera=T_odom_camera,
            odom_slip=slip,
            T_base_camera=np.eye(4) if prepared.frame.T_base_camera is None else prepared.frame.T_base_camera,
            covariance=covariance,
            focal_px=prepared.camera.focal_px,
            typical_depth=seen.depth_m,
            is_ranged=self.is_ranged,
            imu=self._motion.imu.take_unsent(),
            imu_lever_m=self._motion.imu.lever_m,
            depth_offset_per_m=prepared.depth_offset_per_m,
            is_stereo=prepared.frame.right is not None,
            wheels=self._motion.wheels.reading,
            observations=np.concatenate([seen.tracked, seen.first_seen]),
            new_landmarks=seen.landmarks.copy(),
            features=prepared.features(),
            walls=scan_walls(prepared) if self.is_ranged else np.zeros(0, WALL_POINT),
            records=local_map.landmarks[["id", "evidence"]].astype(RECORD),
            snapshot=np.frombuffer(snapshot, np.uint8),
        )
        self._last_mask = prepared.mask
        self.next_id, self._strength, self._count = keyframe_id + 1, 0.0, self._count + 1
        move_landmarks(seen.landmarks, T_odom_camera)
        local_map.add(seen.landmarks)
        return self._last

    def _snapshot(self, prepared: PreparedFrame, seen: Sightings, local_map: LocalMap, T_odom_camera: Array) -> bytes:
        if self.is_ranged:
            return take_snapshot(prepared).to_bytes()
        tracked = local_map.landmarks[["position_m", "spread_m"]][
            np.isin(local_map.landmarks["id"], seen.tracked["id"])
        ]
        points = transform(invert(T_odom_camera), tracked["position_m"])
        ranged = np.linalg.norm(tracked["spread_m"], axis=1) < _WELL_RANGED * points[:, 2]
        return take_snapshot(prepared, points[ranged]).to_bytes()
