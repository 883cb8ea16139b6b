import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spec_slam.geometry.poses import from_twist, invert
from spec_slam.io.sync.transforms import TransformBuffer
from spec_slam.ros.convert import transforms

S = 10**9


def shifted(x_m, turn_rad=0.0):
    return from_twist(np.double([0, 0, turn_rad, x_m, 0, 0]))


@given(st.integers(0, 1000))
def test_any_two_frames_of_a_tree_are_linked(seed):
    rng, buffer, poses = np.random.default_rng(seed), TransformBuffer(), [np.eye(4)]
    for child in range(1, 8):
        parent, link = rng.integers(child), from_twist(rng.normal(size=6))
        poses.append(poses[parent] @ link)
        for stamp_ns in rng.permutation([S, S + S // 2]).tolist():
            (buffer.add if child % 2 else buffer.add_static)(transforms(stamp_ns, (f"/f{parent}", f"f{child}", link)))
    a, b = rng.integers(8, size=2)
    assert buffer.between(f"f{a}", f"/f{b}", S + 1000) == pytest.approx(invert(poses[a]) @ poses[b])


def test_a_moving_link_is_interpolated_and_known_only_for_its_times():
    buffer = TransformBuffer()
    buffer.add_static(transforms(0, ("base", "camera", shifted(0.5))))
    for seconds, x_m in ((1, 0.0), (2, 1.0), (2, 9.0)):  # tf2 keeps the first of two with one stamp
        buffer.add(transforms(seconds * S, ("odom", "base", shifted(x_m, x_m)), ("odom", "dock", shifted(5))))
    assert buffer.between("odom", "base", 5 * S // 4) == pytest.approx(shifted(0.25, 0.25))
    assert buffer.between("odom", "base") == pytest.approx(shifted(1, 1))
    assert buffer.between("odom", "base", 2 * S + 1) is None
    assert buffer.between("odom", "base", 2 * S + S // 10, S // 5) == pytest.approx(shifted(1.1, 1.1))
    assert buffer.between("base", "camera", 99 * S) == pytest.approx(shifted(0.5))  # links above the two do not count
    assert buffer.fixed("odom", "camera") is buffer.between("odom", "elsewhere") is None


def test_a_new_parent_a_restart_and_a_cycle():
    buffer = TransformBuffer()
    buffer.add(transforms(20 * S, ("table", "cup", shifted(1))))
    buffer.add(transforms(21 * S, ("hand", "cup", shifted(2))))
    assert buffer.between("table", "cup", 20 * S + 5) == pytest.approx(shifted(1))
    assert buffer.between("table", "cup", 21 * S) is None
    buffer.add(transforms(S, ("table", "cup", shifted(3))))
    assert buffer.between("table", "cup") == pytest.approx(shifted(3))
    buffer.add_static(transforms(0, ("cup", "table", shifted(1))))
    assert buffer.between("cup", "hand") is None
