import numpy as np
import pytest

from scenes import Run
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map.segments import are_misplaced_images, placed_segments
from spec_slam.geometry.poses import from_twist, transform
from spec_slam.types.messages import SEGMENT
from spec_slam.types.segments import MIRROR, Reflectors

MIRROR_AHEAD = np.array([([(0.5, 9, -2), (0.5, -9, -2)], 5, MIRROR, 1)], SEGMENT)


@pytest.fixture
def run(walk):
    run = Run(walk.frames[:10])
    run.backend.note(Reflectors(MIRROR_AHEAD))
    return run


def test_a_reflector_is_stored_moves_with_the_map_and_reaches_the_tracker(run, walk, tmp_path):
    MapWriter(tmp_path / "map.db").save(run.backend.map)
    world, shift = read_map(tmp_path / "map.db"), from_twist(np.array([0, 0, 0.3, 1, 2, 0]))
    world.move_keyframes(np.arange(len(world.keyframes)), shift @ world.keyframes["T_map_camera"])
    moved_m = placed_segments(world, world.reflectors)["ends_m"]
    assert moved_m == pytest.approx(transform(shift, MIRROR_AHEAD["ends_m"]), abs=1e-4)
    keyframe = next(each for frame in walk.frames[10:] if (each := run.slam._rig.track(frame).keyframe))
    assert run.backend.process(keyframe).reflectors["kind"].tolist() == [MIRROR]


def test_a_landmark_in_a_mirror_counts_only_for_a_camera_that_faces_the_mirror(run):
    world = run.backend.map
    far = np.flatnonzero(world.landmarks["position_m"][:, 0] > 1.5)
    assert len(far) > 50
    assert not are_misplaced_images(world, far, np.zeros(3)).any()
    assert are_misplaced_images(world, far, np.array([0.8, 0, 0])).all()
