import numpy as np

from scenes import Run, filmed
from spec_slam import Config


def test_the_mask_pays_in_glossy_rooms():
    ratios = []
    for seed in (1, 3, 6, 7):
        film = filmed(seed, True, 60, look_down_rad=0.4)
        masked, plain = (Run(film.frames, config).trajectory() for config in (Config(), Config().without_mask()))
        assert len(masked) == 60
        assert masked.error_m(film.truth) < 0.1
        ratios.append(plain.error_m(film.truth) / masked.error_m(film.truth))
    assert np.exp(np.log(ratios).mean()) > 1.3


def test_without_the_mask_every_landmark_counts_alike():
    run = Run(filmed(1, True, 60, look_down_rad=0.4).frames[:20], Config().without_mask())
    assert all((result.trust == 1).all() for result in run.results)
