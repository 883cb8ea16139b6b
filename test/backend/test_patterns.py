from dataclasses import dataclass, replace

import numpy as np
import pytest

from scenes import CAMERA, Run, film_of, hall
from spec_slam import State
from spec_slam.geometry.poses import T_BODY_OPTICAL, from_twist
from spec_slam.simulation.recording import SimulatedRecording


@dataclass
class Straight:
    """At 1 m/s, looking at the floor."""

    seed: int = 0

    def pose(self, time_s):
        return from_twist(np.array([0, 0.9, 0, time_s - 6, 0.3, 1.4])) @ T_BODY_OPTICAL


@pytest.fixture(scope="module")
def corridor():
    return film_of(SimulatedRecording(hall(20.0, period_m=3.3), Straight(), 60, 5.0, CAMERA))


@pytest.mark.parametrize("blind", [range(0), range(25, 27)], ids=["never", "briefly"])
def test_a_floor_that_repeats_gives_no_wrong_pose(corridor, blind):
    run = Run(replace(frame, image=frame.image * np.uint8(at not in blind)) for at, frame in enumerate(corridor.frames))
    assert [result.state for result in run.results[:22]] == [State.TRACKING] * 22
    assert run.live_errors_m(corridor.truth).max() < 0.1
    assert run.trajectory().error_m(corridor.truth) < 0.03
