"""Rooms whose floors are hard to map, and their dense maps."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from scenes import CAMERA, Run, film_of
from spec_slam import Config
from spec_slam.backend.map.snapshots import snapshot_index
from spec_slam.frontend.image.prepared_frame import PreparedFrame
from spec_slam.frontend.image.sensor_noise import SensorNoise
from spec_slam.frontend.snapshots import take_snapshot
from spec_slam.geometry.poses import T_BODY_OPTICAL, invert, make_pose, transform
from spec_slam.mappers.dense.mapper import DenseMapper
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.simulation.rooms import FLOOR
from spec_slam.types.snapshot_cache import SnapshotCache
from spec_slam.uncertainty.network import UncertaintyNetwork

DENSE = Config().updated({"dense.enabled": True})
UPSTAIRS_M = 2.0


@dataclass(frozen=True)
class Drive:
    """Straight along x, swaying a little."""

    start_m: tuple
    pitch_rad: float
    roll_rad: float = 0.0
    speed_m_s: float = 0.5
    seed: int = 0

    def pose(self, time_s):
        turn = Rotation.from_euler("ZYX", [0.15 * np.sin(1.5 * time_s), self.pitch_rad, self.roll_rad])
        return make_pose(turn.as_matrix(), np.add(self.start_m, [self.speed_m_s * time_s, 0, 0])) @ T_BODY_OPTICAL


def empty_room(seed, glossy):
    """Walls with their posters, and no furniture."""
    scene = room(seed, glossy)
    return replace(scene, surfaces=scene.surfaces[: WALLS + 16])


def speckled_room():
    scene = empty_room(2, glossy=False)
    scene.surfaces[["texture", "texture_contrast", "texture_span_m"]][:WALLS] = 2, 1, 1.5
    return scene


def with_stairwell(scene, to_the_wall):
    """Adds an upper floor with an opening at x > 0.5 and |y| < 0.6, where stairs go down along x."""
    lift, (x_m, y_m, _) = np.array([0, 0, UPSTAIRS_M]), scene.room_size_m / 2
    end_m = x_m if to_the_wall else 2.0

    def box(low, high):
        made = scene.surfaces[FLOOR : FLOOR + 1].copy()
        made["centre_m"], made["half_size_m"] = np.add(high, low) / 2, np.subtract(high, low) / 2
        return made

    areas = [(-x_m, -y_m, 0.5, y_m), (0.5, 0.6, x_m, y_m), (0.5, -y_m, x_m, -0.6), (end_m, -0.6, x_m + 0.1, 0.6)]
    slabs = [box((x0, y0, UPSTAIRS_M - 0.2), (x1, y1, UPSTAIRS_M)) for x0, y0, x1, y1 in areas]
    steps = [box((0.22 + 0.28 * n, -0.6, 0), (0.5 + 0.28 * n, 0.6, UPSTAIRS_M - 0.18 * n)) for n in range(1, 11)]
    surfaces = scene.surfaces.copy()
    surfaces["centre_m"] += lift
    lights = scene.lights + np.append(lift, [0, 0, 0])
    surfaces = np.concatenate([surfaces, *slabs, *steps])
    return replace(scene, surfaces=surfaces, lights=lights, room_size_m=scene.room_size_m + lift), end_m


def film(scene, motion, frame_count=40, **rig):
    return film_of(SimulatedRecording(scene, motion, frame_count, 10.0, CAMERA, **rig))


def cache_of(world):
    cache = SnapshotCache()
    cache.arrange(snapshot_index(world))
    cache.add(world.pictures.values())
    return cache


network = cache(UncertaintyNetwork)


def snapshot_of(frame, masked=True, landmarks=None):
    return take_snapshot(PreparedFrame(frame, network() if masked else None, SensorNoise(), 10.0), landmarks)


def true_cache(film, masked=True, step=3):
    """Some of the frames, at their true poses, so that a test of a mapper does not test the tracker."""
    cache = SnapshotCache()
    for key, (frame, pose) in enumerate(zip(film.frames[::step], film.truth.poses[::step], strict=True)):
        cache.snapshots[key] = snapshot = snapshot_of(frame, masked)
        cache.poses[key] = pose @ snapshot.T_keyframe_camera
        if frame.T_base_camera is not None:
            cache.bases_m[key] = (pose @ invert(frame.T_base_camera))[:3, 3]
    return cache


class Mapped:
    """A dense map, looked at from the true world frame."""

    def __init__(self, cache, T_map_world=None):
        self.cache, self.mapper = cache, DenseMapper(DENSE.dense, cache)
        self.T_map_world = np.eye(4) if T_map_world is None else T_map_world
        self.update()

    @classmethod
    def by_slam(cls, film):
        run = Run(film.frames, DENSE)
        T_map_world = run.trajectory().poses[0] @ invert(film.truth.poses[0])
        return cls(cache_of(run.backend.map), T_map_world)

    def update(self):
        self.mapper.find_reflectors()
        self.mapper.update()
        self.grid, self.vertices_m = (
            self.mapper.grid(),
            transform(invert(self.T_map_world), self.mapper.mesh().vertices_m),
        )

    def cells(self, x_m, y_m):
        return self.grid.at(transform(self.T_map_world, patch(x_m, y_m)))


def patch(x_m, y_m, z_m=0.0):
    x, y = np.meshgrid(np.arange(*x_m, 0.05), np.arange(*y_m, 0.05))
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z_m)])
