from dataclasses import replace

import numpy as np
import pytest

from floors import DENSE, cache_of
from scenes import Run, filmed, later
from spec_slam.backend.graph.smoother import Smoother
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map.objects import placed_objects
from spec_slam.geometry.poses import about_z, from_twist, invert, make_pose, transform
from spec_slam.types.objects import SIGHTING, Examination, ObjectReport, Shape

PLACE = make_pose(about_z(0.4), [2.0, 0.5, -0.8])


@pytest.fixture
def run(walk):
    return Run(walk.frames[:40], DENSE)


def report(run, object_id, views, symmetry=1, place=PLACE, turns_rad=(0,), category="chair"):
    poses, sightings = list(cache_of(run.backend.map).poses.items())[views], []
    for at, (key, pose) in enumerate(poses):
        turn = make_pose(about_z(turns_rad[at % len(turns_rad)]), 0)
        sightings.append((key, invert(pose) @ place @ turn, [0.1] * 3 + [0.02] * 3, 1.0))
    shape = Shape(category, 0.9, np.array([0.5, 0.5, 0.9]), symmetry, np.eye(3), np.array([[0, 1, 2]]))
    run.backend.note(ObjectReport(object_id, np.frombuffer(shape.to_bytes(), np.uint8), np.array(sightings, SIGHTING)))


@pytest.mark.parametrize(
    ("symmetry", "turns_rad", "agrees"), [(2, (0, np.pi), True), (0, (0, 1.0), True), (1, (0, 1.0), False)]
)
def test_factors_respect_symmetry(run, symmetry, turns_rad, agrees):
    report(run, 1, slice(None), symmetry, turns_rad=turns_rad)
    world = run.backend.map
    before = world.keyframes["T_map_camera"].copy()
    Smoother(world).solve_all(0)
    assert (np.abs(world.keyframes["T_map_camera"] - before).max() < 1e-7) == agrees


def test_objects_move_with_their_keyframes_and_merge_when_they_meet(run):
    world, drift = run.backend.map, from_twist(np.array([0, 0, 0.1, 1.0, 0, 0]))
    late = np.arange(3, len(world.keyframes))
    world.move_keyframes(late, drift @ world.keyframes["T_map_camera"][late])
    report(run, 1, slice(2))
    report(run, 2, slice(-2, None), place=drift @ PLACE)
    report(run, 3, slice(2), place=make_pose(np.eye(3), [0, 0.8, 0]) @ PLACE)
    assert [each.id for each in placed_objects(world)] == [1, 2, 3]
    world.move_keyframes(late, invert(drift) @ world.keyframes["T_map_camera"][late])
    assert [each.id for each in placed_objects(world)] == [1, 3]
    assert placed_objects(world)[0].T_map_object == pytest.approx(PLACE, abs=1e-6)
    report(run, 1, slice(0))
    assert placed_objects(world)[0].T_map_object == pytest.approx(PLACE, abs=1e-6)


def test_objects_outlast_their_keyframes_and_are_saved(run, walk, tmp_path):
    report(run, 7, slice(None))
    step_ns = walk.frames[39].stamp_ns
    run.feed(replace(frame, stamp_ns=2 * step_ns - frame.stamp_ns) for frame in walk.frames[38::-1])
    report(run, 8, slice(-3, None), place=make_pose(np.eye(3), [0, 0, 0]), category="lamp")
    run.feed(later(walk.frames[1:], 5.21))
    assert len(run.backend.summary().keyframes) > len(run.backend.map.keyframes)
    MapWriter(tmp_path / "map.db").save(run.backend.map)
    chair, lamp = placed_objects(read_map(tmp_path / "map.db"))
    assert (chair.id, chair.shape.category, lamp.id, lamp.shape.category) == (1, "chair", 2, "lamp")
    assert np.array([chair.T_map_object, lamp.T_map_object]) == pytest.approx(np.array([PLACE, np.eye(4)]), abs=0.02)


def test_landmarks_on_a_person_leave_the_map_and_the_tracker(run, walk):
    world, (key, pose) = run.backend.map, list(cache_of(run.backend.map).poses.items())[-1]
    seen = world.landmarks_seen_by(np.array([len(world.keyframes) - 1]))
    points = transform(invert(pose), world.landmarks["position_m"][seen])
    on_person, away = points[:, 0] < -0.1 * points[:, 2], points[:, 0] > 0.1 * points[:, 2]
    doomed = world.landmarks["id"][seen[on_person]]
    run.backend.note(Examination(key, points[on_person]))
    assert len(doomed) > 20
    assert not world.landmarks["alive"][seen[on_person]].any()
    assert world.landmarks["alive"][seen[away]].all()
    run.feed(filmed(2, False, 70).frames[40:])
    assert not np.isin([each.keyframe for each in run.results if each.keyframe][-1].records["id"], doomed).any()
    assert run.results[-1].state == "tracking"
