import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from spec_slam.frontend.image.alignment import align
from spec_slam.frontend.image.corners import cell_peaks
from spec_slam.frontend.image.pyramid import Pyramid
from spec_slam.solvers.matching import nearest_distances


def texture(rng, width, height):
    return cv2.resize(rng.integers(0, 256, (height // 6, width // 6), np.uint8), (width, height), None, 0, 0, 2)


@pytest.mark.parametrize("seed", range(5))
def test_corners_are_the_peaks_of_opencvs_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    image, cell_px = texture(rng, *rng.integers(60, 200, 2)), int(rng.integers(10, 25))
    expected = cv2.cornerMinEigenVal(image, 5) * 255**2 / 4
    peaks = cell_peaks(image, np.ones((1, 1), np.float32), cell_px, 10)
    x, y = peaks[:, :2].astype(int).T
    assert peaks[:, 2] ** 4 == pytest.approx(expected[y, x], rel=1e-3)
    assert len(np.unique(peaks[:, :2] // cell_px, axis=0)) == len(peaks) > 4
    assert peaks[:, 2].max() ** 4 > 0.999 * expected[11:-11, 11:-11].max()


@pytest.mark.parametrize("seed", range(5))
def test_patches_are_found_through_a_warp_and_a_change_of_brightness(seed):
    rng = np.random.default_rng(seed)
    image, motion = texture(rng, 240, 240), cv2.getRotationMatrix2D((120, 120), *rng.uniform([-40, 0.9], [40, 1.15]))
    before, after = (
        Pyramid(image),
        Pyramid(cv2.convertScaleAbs(cv2.warpAffine(image, motion, (240, 240)), None, 0.6, 20)),
    )
    centres = rng.integers(70, 170, (50, 2))
    patches = np.array([before.levels[0][y - 10 : y + 11, x - 10 : x + 11] for x, y in centres])
    true = centres @ motion[:, :2].T + motion[:, 2]
    warps = np.tile(motion[:, :2].T, (50, 1, 1))
    found, pixels, _ = align(after, patches, warps, true + rng.uniform(-1.5, 1.5, (50, 2)), np.zeros((50, 2)))
    assert found.mean() > 0.9
    assert np.median(np.linalg.norm((pixels - true)[found], axis=1)) < 0.1


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_the_nearest_descriptor_is_that_of_brute_force(count):
    rng = np.random.default_rng(count)
    queries, candidates = (rng.integers(0, 256, (size, 32), np.uint8) for size in (40, count))
    distances = np.unpackbits(queries[:, None] ^ candidates, axis=2).sum(2)
    found = nearest_distances(queries.view(np.uint64), candidates.view(np.uint64))
    assert found.tolist() == distances.min(1, initial=256).tolist()


WARM_UP = """
import sys
from numba.core.dispatcher import Dispatcher
from scenes import Run, with_rig
from spec_slam import Config
from spec_slam.session.warm_up import warm_up_tracker

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("spec_slam")]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

films = [with_rig(sensor, 24, has_imu=True).frames for sensor in ("rgbd", "stereo", "mono")]
backend = Run().backend
for keyframe in warm_up_tracker(Config()):
    backend.process(keyframe)
warm = compiled()
for frames in films:
    assert Run(frames[:20] + frames[23:]).results[-1].pose
assert compiled() == warm, compiled() - warm
"""


def test_no_rig_needs_a_kernel_that_the_warm_up_left_out():
    done = subprocess.run(
        [sys.executable, "-c", WARM_UP], cwd=Path(__file__).parents[1] / "support", capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
