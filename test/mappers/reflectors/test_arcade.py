from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from floors import Mapped, true_cache
from scenes import film_of
from spec_slam.simulation import arcade
from spec_slam.types.grid import FREE, OCCUPIED
from spec_slam.types.segments import GLASS, MIRROR


@cache
def mapped(seed, has_glass=True):
    recording = replace(arcade.arcade_recording(seed), frame_count=48, rate_hz=2.5)
    if not has_glass:
        recording.scene = replace(recording.scene, panes=recording.scene.panes[:0])
    return Mapped(true_cache(film_of(recording), step=1))


def across(site, x_m, y_m):
    """Cells through a front, by cells along it."""
    return site.cells((x_m[0] + 0.1, x_m[1] - 0.1), (y_m - 0.2, y_m + 0.199)).reshape(8, -1)


@pytest.mark.parametrize("seed", [2, 3])
def test_panes_and_the_mirror_are_walls_and_the_door_is_not(seed):
    site = mapped(seed)
    for x_m, y_m in [*((x_m, arcade.FRONT_Y_M) for x_m in arcade.PANES_X_M), (arcade.MIRROR_X_M, arcade.WALL_Y_M)]:
        assert (across(site, x_m, y_m) == OCCUPIED).any(0).all()
    assert (across(site, arcade.DOOR_X_M, arcade.FRONT_Y_M) != OCCUPIED).all(0).mean() > 0.8
    assert sorted(kind for kind in site.mapper.reflectors["kind"] if kind) == [GLASS] * 4 + [MIRROR]


def test_nothing_behind_the_mirror_is_mapped():
    site = mapped(2)
    assert (site.cells((-3, 6), (-6, arcade.WALL_Y_M - 0.2)) != FREE).all()
    assert site.vertices_m[:, 1].min() > arcade.WALL_Y_M - 0.5
    on_mirror = (np.abs(site.vertices_m - [-1.25, arcade.WALL_Y_M, 1]) < [1, 0.1, 0.5]).all(1)
    assert on_mirror.sum() > 300


def test_no_glass_is_invented_between_bare_posts():
    assert GLASS not in mapped(2, has_glass=False).mapper.reflectors["kind"]


def test_people_leave_no_trace_and_the_robot_can_leave_its_start():
    site = mapped(2)
    assert not (site.cells((-9, 8), (-1.75, 0.75)) == OCCUPIED).any()
    assert (site.cells((-9.5, -8.2), (-0.5, -0.2)) == FREE).all()
    assert (site.grid.at(np.array(list(site.cache.bases_m.values()))) == FREE).all()
