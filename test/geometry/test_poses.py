import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spec_slam.errors import InputError
from spec_slam.geometry.camera import Camera, points_at
from spec_slam.geometry.poses import adjoint, fit_rigid, from_twist, invert, to_twist, transform

twists = st.lists(st.floats(-1.5, 1.5), min_size=6, max_size=6).map(np.array)
LENS = Camera(640, 480, 517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633))


@given(twists)
def test_a_twist_survives_the_round_trip(twist):
    pose = from_twist(twist)
    assert to_twist(pose) == pytest.approx(twist, abs=2e-5)
    assert pose @ invert(pose) == pytest.approx(np.eye(4), abs=1e-9)


@given(twists, twists)
def test_the_adjoint_moves_a_small_twist_between_frames(frame, direction):
    T_a_b, small = from_twist(frame), 1e-3 * direction
    expected = T_a_b @ from_twist(small) @ invert(T_a_b)
    assert from_twist(adjoint(T_a_b) @ small) == pytest.approx(expected, abs=2e-5)


@given(twists)
def test_a_rigid_fit_recovers_the_pose(twist):
    points = np.random.default_rng(0).normal(size=(10, 3))
    assert fit_rigid(points, transform(from_twist(twist), points)) == pytest.approx(from_twist(twist), abs=1e-8)


@given(st.floats(0, 639), st.floats(0, 479), st.floats(0.2, 20))
def test_projection_undoes_rays_and_agrees_with_opencv(u, v, depth_m):
    point = points_at(LENS.rays(np.array([[u, v]])), np.array([depth_m]))
    theirs = cv2.projectPoints(point, np.zeros(3), np.zeros(3), LENS.matrix, np.array(LENS.distortion))[0]
    assert LENS.project(point)[0] == pytest.approx([u, v], abs=1e-2)
    assert theirs.ravel() == pytest.approx([u, v], abs=1e-2)


def test_points_behind_the_camera_have_no_pixel():
    assert np.isnan(LENS.project(np.array([[0, 0, -1.0], [9, 0, 1]]))).all()


@pytest.mark.parametrize("numbers", [(0, 0, 0, 0), (0.8, 1.1, 0.5, 0.5), (500, 500, 900, 240), (np.nan, 500, 320, 240)])
def test_an_impossible_calibration_is_refused(numbers):
    with pytest.raises(InputError, match="does not fit"):
        Camera(640, 480, *numbers)
