import pytest

from rover import driven, on_wheels
from scenes import Run, crossed, filmed
from spec_slam import State

LEFT_EDGES_PX = {
    "slowly": lambda index: 3 * index - 90,
    "quickly": lambda index: 8 * index - 120,
    "from the first frame": lambda index: 100 + 2 * index,
    "with the camera": lambda index: 120 if index >= 10 else -200,
}


@pytest.mark.parametrize("seed", [2, 8], ids=["bare room", "furnished room"])
@pytest.mark.parametrize("moves", LEFT_EDGES_PX)
def test_a_patterned_board_that_moves_does_not_drag_the_pose(seed, moves):
    film = filmed(seed, False, 60)
    run = Run(crossed(frame, LEFT_EDGES_PX[moves](index)) for index, frame in enumerate(film.frames))
    assert {result.state for result in run.results} == {State.TRACKING}
    assert run.trajectory().error_m(film.truth) < 0.03


def test_wheels_keep_the_pose_off_somebody_who_fills_most_of_the_view_and_keeps_pace():
    film, bases, heads = driven(90, seed=3)
    frames = on_wheels(film, bases, heads)
    followed = [crossed(crossed(crossed(f, 40), 120), 200) if 30 < at < 70 else f for at, f in enumerate(frames)]
    errors_m = Run(followed).live_errors_m(film.truth)
    assert len(errors_m) > 85
    assert errors_m.max() < 0.05
