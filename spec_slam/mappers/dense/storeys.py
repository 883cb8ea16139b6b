"""The floor under each snapshot, and the storey that it belongs to. Drift and ramps change a floor's height slowly."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.mappers.dense.levels import HIGHEST_CAMERA_M, SAME_LEVEL_M, Level, floor_height_m, height_of

_BAY_M, _LEAST_HEADROOM_M = 4.0, 1.5


def local_floors_m(views: Sequence[tuple[Array, list[Level]]], is_mounted: bool) -> Array:
    """The floor is followed both ways from the best view of it. Each view is T_map_camera and its levels."""
    floors_m = np.full(len(views), np.nan)
    while len(left := np.flatnonzero(np.isnan(floors_m)).tolist()):
        seed_m = floor_height_m([views[at] for at in left], is_mounted)
        areas = [_floor_in(*views[at], seed_m)[0] for at in left]
        if not any(areas):
            floors_m[left] = seed_m
            break
        seed = left[int(np.argmax(areas))]
        floors_m[seed] = _floor_in(*views[seed], seed_m)[1]
        for step in (1, -1):
            for at in range(seed + step, len(views) if step > 0 else -1, step):
                pose, levels = views[at]
                carried_m = floors_m[at - step] + is_mounted * (pose[2, 3] - views[at - step][0][2, 3])
                if not (np.isnan(floors_m[at]) and 0 < pose[2, 3] - carried_m < HIGHEST_CAMERA_M + SAME_LEVEL_M):
                    break
                floors_m[at] = (carried_m + _floor_in(pose, levels, carried_m)[1]) / 2
    return floors_m


def storeys_of(positions_m: Array, floors_m: Array) -> list[int]:
    """Numbered in the order of their first snapshots. A storey ends where it would pass over or under itself."""
    storeys: list[dict[tuple[int, ...], float]] = []
    numbers: list[int] = []
    for (x, y), floor_m in zip((positions_m[:, :2] // _BAY_M).astype(int).tolist(), floors_m.tolist(), strict=True):
        around = list(product(range(x - 1, x + 2), range(y - 1, y + 2)))
        for number in [*numbers[-1:], *range(len(storeys))]:
            heights_m = [storeys[number][bay] for bay in around if bay in storeys[number]]
            heights_m = heights_m or [min(storeys[number].values(), key=lambda height_m: abs(height_m - floor_m))]
            if all(abs(height_m - floor_m) < _LEAST_HEADROOM_M for height_m in heights_m):
                break
        else:
            number = len(storeys)
            storeys.append({})
        storeys[number].setdefault((x, y), floor_m)
        numbers.append(number)
    return numbers


def _floor_in(pose: Array, levels: list[Level], near_m: float) -> tuple[float, float]:
    """The area and height of the largest level near that height; or no area, and that height."""
    found = ((level.area, height_of(level, pose)) for level in levels)
    return max((each for each in found if abs(each[1] - near_m) < SAME_LEVEL_M), default=(0.0, near_m))
