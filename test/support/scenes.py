"""Simulated recordings, and runs of them."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from spec_slam import Camera, Config, RightImage, Slam, Trajectory
from spec_slam.backend.map_session import MapSession
from spec_slam.backend.process import LocalBackend
from spec_slam.geometry.poses import from_twist, invert
from spec_slam.simulation.intersect import WALLS
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import render
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.simulation.rooms import furnish

CAMERA = Camera(320, 240, 250.0, 250.0, 159.5, 119.5)


@dataclass
class Film:
    frames: list
    truth: Trajectory


@cache
def filmed(seed, glossy, frame_count, camera=CAMERA, rate_hz=15.0, **walk):
    return film_of(SimulatedRecording(room(seed, glossy), Walk(seed, **walk), frame_count, rate_hz, camera))


@cache
def with_rig(sensor, frame_count, camera=CAMERA, **rig):
    return film_of(SimulatedRecording(room(2, False), Walk(2), frame_count, 15.0, camera, sensor=sensor, **rig))


def film_of(recording):
    return Film(list(recording.frames()), recording.truth())


class Run:
    """`Slam` as users run it, but with its back end in this process, where a test can look at it."""

    def __init__(self, frames=(), config=None):
        self.map_session = MapSession(config := config or Config())
        self.slam, self.results = Slam(config, backend=LocalBackend(self.map_session)), []
        self.feed(frames)

    @property
    def backend(self):
        return self.map_session.backend

    def feed(self, frames):
        self.results += map(self.slam.track, frames)

    def trajectory(self):
        return self.slam.finish().trajectory

    def live_errors_m(self, truth):
        """Of every pose that was reported as good, with no alignment but the first frame's."""
        poses = dict(zip(truth.stamps_ns.tolist(), truth.poses, strict=True))
        good = [(r.T_map_camera, poses[r.stamp_ns]) for r in self.results if r.T_map_camera is not None]
        T_world_map = good[0][1] @ invert(good[0][0])
        return np.array([np.linalg.norm((T_world_map @ ours - true)[:3, 3]) for ours, true in good])


def later(frames, seconds):
    return [replace(frame, stamp_ns=frame.stamp_ns + round(seconds * 1e9)) for frame in frames]


def resized(frame, size):
    camera, image = frame.camera.resized(*size), cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
    depth_m = None if frame.depth_m is None else cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    right = frame.right and RightImage(
        cv2.resize(frame.right.image, size, interpolation=cv2.INTER_AREA), camera, frame.right.T_left_right
    )
    return replace(frame, camera=camera, image=image, depth_m=depth_m, right=right)


def look_alikes(seed, frame_count, whole_wall=False):
    """A walk in one room, then in another with the same wallpaper and floor, and the same posters on one wall."""
    first, walk = room(100 + seed, False), Walk(seed, look_down_rad=0.05)
    second = furnish(np.random.default_rng(200 + seed), first.atlas, gloss=0)
    gaze = walk.pose(0.5)[:2, 2]
    axis = int(np.abs(gaze).argmax())
    wall, size_m = 2 * axis + (gaze[axis] > 0), second.room_size_m.copy()
    size_m[axis] = first.room_size_m[axis]
    second.surfaces["centre_m"] *= size_m / second.room_size_m
    posters = slice(WALLS + 4 * wall, WALLS + 4 * wall + 4)
    second.surfaces[posters] = first.surfaces[posters]
    for name in ("texture", "texture_span_m", "texture_contrast", "tint"):
        second.surfaces[name][:WALLS] = first.surfaces[name][:WALLS]
    second.surfaces["texture_span_m"][:WALLS] *= 1.3
    if whole_wall:
        second.surfaces[wall] = first.surfaces[wall]
    visits = first, replace(second, room_size_m=size_m, lights=first.lights, ambient=first.ambient)
    films = [list(SimulatedRecording(scene, walk, frame_count, 7.5, CAMERA).frames()) for scene in visits]
    dark = [replace(frame, image=0 * frame.image) for frame in films[1][:1]]
    return films[0] + later(dark, 50) + later(films[1], 60)


def hall(side_m, period_m):
    """A furnished square hall whose floor and walls repeat."""
    scene = room(2, glossy=False)
    scene.surfaces[["texture", "texture_contrast", "texture_span_m"]][:WALLS] = 2, 1, period_m
    scene.surfaces["centre_m"][:, :2] *= side_m / scene.room_size_m[:2]
    return replace(scene, room_size_m=np.array([side_m, side_m, scene.room_size_m[2]]), ambient=0.6)


def crossed(frame, left_px):
    """A richly patterned board, a quarter of the view wide and 0.7 m away, with its left edge at that column."""
    image, depth_m, (height, width) = frame.image.copy(), frame.depth_m.copy(), frame.depth_m.shape
    squares = np.random.default_rng(0).integers(0, 256, (40, 14, 3), np.uint8)
    board = cv2.resize(squares, (width // 4, height), interpolation=cv2.INTER_NEAREST)
    columns = np.arange(width // 4) + left_px
    shown = (columns >= 0) & (columns < width)
    image[:, columns[shown]], depth_m[:, columns[shown]] = board[:, shown], 0.7
    return replace(frame, image=image, depth_m=depth_m)


DEPTH_CAMERA = Camera(320, 240, 190.0, 190.0, 160.0, 121.0)
T_COLOUR_DEPTH = from_twist(np.array([0.004, -0.01, 0.003, 0.03, 0.001, 0]))


def unaligned(film):
    """The frames of `with_rig`, with depth as a second camera beside the first sees it."""
    scene, rays = room(2, False), DEPTH_CAMERA.pixel_rays()
    depths_m = (np.ascontiguousarray(render(scene, rays, pose @ T_COLOUR_DEPTH).depth_m) for pose in film.truth.poses)
    return [replace(frame, depth_m=depth_m) for frame, depth_m in zip(film.frames, depths_m, strict=True)]


def area_under_roc(scores, positive):
    negatives = np.sort(scores[~positive])
    below = sum(np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return below.mean() / 2 / len(negatives)
