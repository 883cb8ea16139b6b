import numpy as np

from spec_slam.photometric.lambert import scaled_normals, unit
from spec_slam.photometric.refiner import refined
from spec_slam.training.normals.lit_points import lit_points
from spec_slam.training.normals.refiner import train


def test_the_shipped_network_beats_the_robust_fit_on_fresh_points():
    values, lights, truth = lit_points(300, 40, np.random.default_rng(12345))
    before = unit(scaled_normals(values, lights))
    after = np.vstack([refined(values[[at]], lights[at], before[[at]]) for at in range(300)])
    assert np.linalg.norm(after - truth, axis=1).mean() < 0.6 * np.linalg.norm(before - truth, axis=1).mean()


def test_training_writes_a_network(tmp_path):
    assert train(3, 1, tmp_path).stat().st_size > 100_000
