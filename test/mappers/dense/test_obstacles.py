from dataclasses import replace

import numpy as np
import pytest

from floors import DENSE, UPSTAIRS_M, Drive, empty_room, film, snapshot_of, speckled_room, with_stairwell
from spec_slam.mappers.dense.obstacles import find_obstacles
from spec_slam.simulation.rooms import surface_table
from spec_slam.types.messages import SEGMENT
from spec_slam.types.segments import GLASS, MIRROR, no_segments


def scan(scene, start_m, floor_m=0.0, reflectors=None, **rig):
    """Ranges from straight ahead on, in steps of half a degree, and the points."""
    view = film(scene, Drive(start_m, pitch_rad=0.25), 1, **rig)
    snapshot, T_base_camera = snapshot_of(view.frames[0]), view.truth.poses[0].copy()
    T_base_camera[:3, 3] = 0, 0, start_m[2] - floor_m
    found = find_obstacles(
        snapshot,
        T_base_camera @ snapshot.T_keyframe_camera,
        DENSE.dense,
        no_segments() if reflectors is None else reflectors,
    )
    return np.roll(found.ranges_m(np.zeros(3)), 360), found.thinned()


def test_a_polished_floor_and_its_reflections_are_no_obstacle():
    ranges_m, points_m = scan(empty_room(3, glossy=True), (-2.0, 0, 0.6))
    assert (ranges_m[:50] > 3).all()
    assert np.isnan(ranges_m[90:-90]).all()
    assert not (points_m[:, 0] < 3).any()


@pytest.mark.parametrize("sensor", ["rgbd", "stereo"])
def test_a_low_box_is_seen_and_a_high_beam_is_not(sensor):
    scene, look = speckled_room(), {"texture": 2, "texture_contrast": 1, "tint": 1}
    box = look | {"centre_m": (-0.4, 0, 0.08), "half_size_m": (0.1, 0.2, 0.08)}
    beam = look | {"centre_m": (0.6, 0, 1.62), "half_size_m": (0.05, 2, 0.05)}
    scene = replace(scene, surfaces=np.concatenate([scene.surfaces, surface_table([box, beam])]))
    ranges_m, _ = scan(scene, (-2.0, 0, 0.9), sensor=sensor)
    assert ranges_m[:8] == pytest.approx(1.5, abs=0.08)
    assert (ranges_m[30:40] > 3).all()


@pytest.mark.parametrize("glossy", [False, True])
@pytest.mark.parametrize("height_m", [0.4, 1.1])
def test_a_drop_is_marked_at_its_edge(glossy, height_m):
    ranges_m, _ = scan(with_stairwell(empty_room(3, glossy), False)[0], (-1.3, 0, UPSTAIRS_M + height_m), UPSTAIRS_M)
    assert (ranges_m[:20] < 1.9).all()
    assert glossy or (ranges_m[:20] > 1.7).all()


@pytest.mark.parametrize("kind", [GLASS, MIRROR])
def test_a_known_reflector_is_in_the_scan(kind):
    reflectors = np.array([([(1.5, 0.5, 0), (1.5, -0.5, 0)], 2.4, kind, 1)], SEGMENT)
    ranges_m, _ = scan(speckled_room(), (-2.0, 0, 0.6), reflectors=reflectors)
    assert ranges_m[:30] == pytest.approx(1.5 / np.cos(np.radians(np.arange(30) / 2)), abs=0.03)
    assert (ranges_m[45:55] > 3).all()
