from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from floors import UPSTAIRS_M, Drive, Mapped, empty_room, film, patch, speckled_room, true_cache, with_stairwell
from scenes import CAMERA, Film
from spec_slam.geometry.poses import from_twist, transform
from spec_slam.simulation.rooms import surface_table
from spec_slam.types.grid import FREE, OCCUPIED, UNKNOWN
from spec_slam.uncertainty.network import Mask

AHEAD = (0.2, 1.2), (-0.4, 0.4)
ROBOT = Drive((-2.0, 0, 0.6), pitch_rad=0.25)


def meshed(mapped, points_m):
    return (KDTree(mapped.vertices_m).query(points_m)[0] < 0.05).mean()


def test_a_shiny_floor_has_no_holes_and_no_ghosts():
    shiny = film(empty_room(3, glossy=True), ROBOT)
    raw, cleaned = Mapped(true_cache(shiny, masked=False)), Mapped(true_cache(shiny))
    assert (raw.vertices_m[:, 2] < -0.1).mean() > 0.03
    assert (cleaned.vertices_m[:, 2] < -0.1).mean() < 0.002
    assert meshed(cleaned, patch(*AHEAD)) == 1
    assert (cleaned.cells(*AHEAD) == FREE).all()


@pytest.mark.parametrize("shines", [True, False])
def test_a_patch_that_never_gives_depth_is_filled_only_if_it_shines(shines, monkeypatch):
    matte, rays, frames, spots = film(empty_room(2, glossy=False), ROBOT, 30), CAMERA.pixel_rays(), [], {}
    for frame, pose in zip(matte.frames, matte.truth.poses, strict=True):
        spot = np.linalg.norm(transform(pose, rays * frame.depth_m[..., None]) - [0.9, 0, 0], axis=2) < 0.25
        spots[frame.stamp_ns] = spot
        frames.append(replace(frame, depth_m=frame.depth_m * ~spot))
    # The network's verdict is given, so that this tests the rule.
    monkeypatch.setattr(
        "spec_slam.frontend.image.prepared_frame.PreparedFrame.mask",
        property(lambda view: Mask(np.dstack([spots[view.frame.stamp_ns] * shines] * 2).astype("f4"), 320, 240)),
    )
    mapped, middle = Mapped(true_cache(Film(frames, matte.truth))), ((0.8, 1.0), (-0.1, 0.1))
    assert (mapped.cells(*middle) == (FREE if shines else UNKNOWN)).all()
    assert meshed(mapped, patch(*middle)) == shines


@pytest.mark.parametrize("glossy", [False, True])
@pytest.mark.parametrize("to_the_wall", [False, True])
@pytest.mark.parametrize(("height_m", "pitch_rad"), [(0.35, 0.1), (1.2, 0.45)])
def test_a_staircase_going_down_is_an_obstacle_and_stays_open(glossy, to_the_wall, height_m, pitch_rad):
    scene, end_m = with_stairwell(empty_room(3, glossy), to_the_wall)
    mapped = Mapped(true_cache(film(scene, Drive((-2.3, 0, UPSTAIRS_M + height_m), pitch_rad, speed_m_s=0.6))))
    assert (mapped.cells((-0.5, 0.2), (-0.3, 0.3)) == FREE).mean() > 0.95
    assert (mapped.cells((0.55, end_m - 0.05), (-0.55, 0.55)) != FREE).all()
    assert (mapped.cells((0.55, 0.9), (-0.4, 0.4)) == OCCUPIED).mean() > 0.9
    assert meshed(mapped, patch((0.7, end_m - 0.3), (-0.4, 0.4), UPSTAIRS_M)) == 0  # the edges fray


def test_a_blob_of_false_depth_is_cleared_and_a_thin_pole_is_not():
    scene = empty_room(2, glossy=False)
    pole = surface_table([{"centre_m": (1.5, 0.6, 0.5), "half_size_m": (0.015, 0.015, 0.5), "tint": 0.3}])
    walk = film(replace(scene, surfaces=np.concatenate([scene.surfaces, pole])), ROBOT)
    for frame in walk.frames[:8]:
        frame.depth_m[60:110, 130:190] = 2.3
    late, cache = Mapped(true_cache(walk)), true_cache(walk)
    cache.poses = dict(list(cache.poses.items())[:1])
    early = Mapped(cache)
    assert (early.cells(*AHEAD) == OCCUPIED).any()
    assert (late.cells(*AHEAD) == FREE).all()
    assert not ((np.abs(late.vertices_m - [0.6, 0, 0.6]) < [0.6, 0.4, 0.5]).all(1)).any()
    assert (late.cells((1.45, 1.56), (0.55, 0.66)) == OCCUPIED).any()


@pytest.mark.parametrize(("pitch_rad", "roll_rad"), [(0.6, 0.0), (0.1, 0.3), (-0.1, -0.15)])
def test_a_tilted_camera_gives_a_level_map_in_which_only_walls_are_obstacles(pitch_rad, roll_rad):
    scene = speckled_room()
    mapped = Mapped.by_slam(film(scene, Drive((-1.0, 0, 1.0), pitch_rad, roll_rad)))
    x_m, y_m, _ = scene.room_size_m / 2
    assert mapped.T_map_world[2, 2] > np.cos(0.01)
    assert mapped.grid.origin_m[2] == pytest.approx(-1.0, abs=0.03)
    inside = mapped.cells((0.25 - x_m, x_m - 0.25), (0.25 - y_m, y_m - 0.25))
    assert (inside != OCCUPIED).all()
    assert (inside == FREE).sum() > 500
    assert (mapped.cells((x_m - 0.1, x_m + 0.1), (-0.5, 0.5)) == OCCUPIED).mean() > 0.25


def test_a_stereo_pair_gives_the_floor_and_the_wall():
    scene = speckled_room()
    mapped = Mapped.by_slam(film(scene, ROBOT, sensor="stereo"))
    assert meshed(mapped, patch(*AHEAD)) > 0.9
    assert (mapped.cells(*AHEAD) == FREE).mean() > 0.9
    assert not (mapped.cells(*AHEAD) == OCCUPIED).any()
    high = mapped.vertices_m[(mapped.vertices_m[:, 2] > 0.3) & (np.abs(mapped.vertices_m[:, 1]) < 0.5)]
    assert np.median(high[:, 0]) == pytest.approx(scene.room_size_m[0] / 2, rel=0.05)  # 0.15 px of disparity


def test_a_loop_correction_leaves_no_second_wall():
    scene = speckled_room()
    cache = true_cache(film(scene, Drive((-0.5, 0, 0.6), pitch_rad=0.1)))
    true_poses, drift = dict(cache.poses), from_twist(np.array([0, 0, 0.05, -0.5, 0, 0]))
    cache.poses.update({key: drift @ pose for key, pose in true_poses.items() if key > 10})
    mapped, wall_m = Mapped(cache), scene.room_size_m[0] / 2
    before_the_wall = (wall_m - 0.7, wall_m - 0.3), (-0.5, 0.5)
    assert (mapped.cells(*before_the_wall) == OCCUPIED).any()
    cache.poses = true_poses
    mapped.update()
    assert (mapped.cells(*before_the_wall) == FREE).all()
    upright = mapped.vertices_m[(mapped.vertices_m[:, 2] > 0.2) & (np.abs(mapped.vertices_m[:, 1]) < 0.5)]
    assert np.median(upright[:, 0]) == pytest.approx(wall_m, abs=0.02)
    assert upright[:, 0].min() > before_the_wall[0][1]


def corridor(length_m=20.0):
    scene = speckled_room()
    return replace(scene, surfaces=scene.surfaces[:6], room_size_m=np.array([length_m, 3.0, 2.6]))


@pytest.mark.parametrize("slope", [-0.06, 0.06])
def test_the_floor_is_followed_up_a_ramp_or_through_drift(slope):
    cache = true_cache(film(corridor(), Drive((-8.0, 0, 0.6), 0.25, speed_m_s=4.0), 35), step=1)
    bend = from_twist(np.eye(6)[1] * slope)
    cache.poses = {key: bend @ pose if pose[0, 3] > 0 else pose for key, pose in cache.poses.items()}
    lane = Mapped(cache).cells((-6.5, 6.5), (-0.5, 0.5))
    assert (lane == FREE).mean() > 0.98
    assert not (lane == OCCUPIED).any()


def test_each_storey_has_its_own_grid():
    box = surface_table([{"centre_m": (0.7, 0, 0.2), "half_size_m": (0.2, 0.2, 0.2), "tint": 0.3}])
    scenes = speckled_room(), replace(speckled_room(), surfaces=np.concatenate([speckled_room().surfaces, box]))
    cache, upstairs = (true_cache(film(scene, ROBOT, 24)) for scene in scenes)
    for key, pose in upstairs.poses.items():
        cache.snapshots[100 + key], cache.poses[100 + key] = (
            upstairs.snapshots[key],
            from_twist(np.eye(6)[5] * 3) @ pose,
        )
    below, above = (mapper := Mapped(cache).mapper).grids()
    assert (below.origin_m[2], above.origin_m[2], mapper.storey) == pytest.approx((0, 3, 1), abs=0.03)
    assert (below.at(patch(*AHEAD)) == FREE).all()
    assert (above.at(patch((0.45, 0.6), (-0.15, 0.15))) == OCCUPIED).any()


def test_somebody_who_stood_in_an_open_hall_is_gone_after_an_empty_pass():
    hall = replace(corridor(), room_size_m=np.array([40.0, 40.0, 9.0]))
    person = surface_table([{"kind": 2, "centre_m": (1.0, 0.7, 0.85), "half_size_m": (0.2, 0.2, 0.85), "tint": 0.3}])
    way, place = Drive((-3.0, 0, 0.6), 0.1, speed_m_s=1.0), ((0.6, 1.4), (0.3, 1.1))
    cache = true_cache(film(replace(hall, surfaces=np.concatenate([hall.surfaces, person])), way))
    mapped = Mapped(cache)
    assert (mapped.cells(*place) == OCCUPIED).sum() > 10
    again = true_cache(film(hall, way))
    for key, pose in again.poses.items():
        cache.snapshots[100 + key], cache.poses[100 + key] = again.snapshots[key], pose
    mapped.update()
    assert (mapped.cells(*place) == FREE).all()
