import numpy as np
import pytest

from scenes import CAMERA
from spec_slam.geometry.poses import from_twist, invert, transform
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import render
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.types.imu import GRAVITY_M_S2


def test_a_seed_fixes_every_pixel():
    first, again, other = (next(SimulatedRecording(room(seed, True), Walk(seed)).frames()) for seed in (5, 5, 6))
    assert (first.image == again.image).all()
    assert (first.depth_m == again.depth_m).all()
    assert (first.image != other.image).mean() > 0.5


def test_depth_and_poses_agree_between_views():
    scene, rays, (here, there) = room(3, False), CAMERA.pixel_rays(), (Walk(3).pose(t) for t in (0, 0.3))
    points = transform(invert(there) @ here, (rays * render(scene, rays, here).depth_m[..., None]).reshape(-1, 3))
    pixels = CAMERA.project(points)
    inside = CAMERA.contains(pixels)
    u, v = pixels[inside].round().astype(int).T
    assert np.median(np.abs(render(scene, rays, there).depth_m[v, u] - points[inside, 2])) < 0.005


def test_a_matte_twin_has_the_same_shape_and_no_reflections():
    glossy, matte = (render(room(1, gloss), CAMERA.pixel_rays(), Walk(1).pose(0)) for gloss in (True, False))
    assert (glossy.depth_m == matte.depth_m).all()
    assert glossy.specular.sum() > 0.05 * glossy.diffuse.sum()
    assert not matte.specular.any()


def test_the_imu_integrates_to_the_true_motion():
    walk, step_s = Walk(4), 1 / 200
    pose, velocity = walk.pose(0), (walk.pose(1e-4) - walk.pose(-1e-4))[:3, 3] / 2e-4
    for row in walk.imu(1.0):
        velocity = velocity + (pose[:3, :3] @ row[4:] - [0, 0, GRAVITY_M_S2]) * step_s
        pose = pose @ from_twist(np.append(row[1:4] * step_s, [0, 0, 0]))
        pose[:3, 3] += velocity * step_s
    assert pose == pytest.approx(walk.pose(1.0), abs=0.04)
