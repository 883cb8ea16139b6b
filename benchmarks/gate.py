"""The gate for a change to the estimator: two checkouts, on the same sequences, from five starting frames each.

    python benchmarks/gate.py BEFORE [AFTER] --data DIR [--cases FOLDER[:mono|:stereo][:imu] ...] [--jobs 2]

AFTER is this checkout unless it is given. Each run is a process of its own that uses only the public Python API, so
it has the scheduler that users get. The exit status is 1 if AFTER is clearly worse.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
CACHE = Path("~/.cache/spec_slam/gate").expanduser()
STARTS = 0, 3, 7, 12, 18
CASES = (
    "rgbd_dataset_freiburg1_xyz",
    "rgbd_dataset_freiburg1_rpy",
    "rgbd_dataset_freiburg1_xyz:mono",
    "hololens_flat",
    "euroc_mh01_start:stereo:imu",
    "euroc_mh01_start:mono:imu",
    "kitti_01_start",
    "kitti_06_start",
    "office_loop:mono",
)
LOST_SHARE = 0.02  # of the frames, that a change may lose in the mean
ERROR, TRACKED, CPU = range(3)


def digest(files):
    return hashlib.sha1(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]


class Checkout:
    """Results are kept by the digest of the source, so an unchanged checkout is not run again."""

    def __init__(self, root, fresh):
        self.root, self.fresh = root.resolve(), fresh
        sources = [file for file in (self.root / "spec_slam").rglob("*") if file.suffix in (".py", ".onnx")]
        self.results = CACHE / digest([*sources, HERE / "gate_run.py"])
        self.results.mkdir(parents=True, exist_ok=True)
        # Numba's own cache misses a change to a kernel that another file calls.
        kernels = CACHE / "kernels" / digest(file for file in sources if b"kernel\ndef" in file.read_bytes())
        self.environment = os.environ | {"PYTHONPATH": str(self.root), "NUMBA_CACHE_DIR": str(kernels)}
        self.is_compiled = False

    def measure(self, case, start):
        kept = self.results / f"{hashlib.sha1(case.encode()).hexdigest()[:16]}_{start}.json"
        if self.fresh or not kept.exists():
            if not self.is_compiled:
                self._run("--warm-up")
                self.is_compiled = True
            kept.write_text(self._run(case, str(start)))
        return json.loads(kept.read_text())

    def _run(self, *arguments):
        command = [sys.executable, "-P", HERE / "gate_run.py", *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.root} failed on {' '.join(arguments)}:\n{done.stderr}")
        return done.stdout


def geometric_mean(values, axis=None):
    return np.exp(np.log(values).mean(axis))


def interval(ratios):
    """The 95 % interval of the geometric mean of ratios (cases, starts). Both axes are resampled."""
    rng, (cases, starts) = np.random.default_rng(0), ratios.shape
    drawn = ratios[rng.integers(cases, size=(4000, cases, 1)), rng.integers(starts, size=(4000, cases, starts))]
    return np.quantile(geometric_mean(drawn, (1, 2)), (0.025, 0.975))


def is_worse(before, after):
    """Each is (cases, starts, figures)."""
    lost = (before - after)[..., TRACKED].mean()
    return bool(interval(after[..., ERROR] / before[..., ERROR])[0] > 1 or lost > LOST_SHARE)


def row(before, after):
    error = " -> ".join(f"{100 * geometric_mean(each[..., ERROR]):6.2f}" for each in (before, after))
    worst = " -> ".join(f"{100 * each[..., ERROR].max():6.2f}" for each in (before, after))
    tracked = " -> ".join(f"{each[..., TRACKED].mean():6.1%}" for each in (before, after))
    cpu = " -> ".join(f"{geometric_mean(each[..., CPU]):5.1f}" for each in (before, after))
    return f"error {error} cm   worst {worst} cm   tracked {tracked}   CPU {cpu} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path, nargs="?", default=HERE.parent)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder that holds the sequences")
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; CPU is measured best with 1")
    parser.add_argument("--fresh", action="store_true", help="run again what has been run before")
    arguments = parser.parse_args()
    checkouts, table = [Checkout(root, arguments.fresh) for root in (arguments.before, arguments.after)], []
    with ThreadPoolExecutor(arguments.jobs) as pool:
        cases = [str(arguments.data.resolve() / case) for case in arguments.cases]
        runs = [[[pool.submit(each.measure, case, start) for each in checkouts] for start in STARTS] for case in cases]
        for name, case in zip(arguments.cases, runs, strict=True):
            table.append(np.array([[run.result() for run in pair] for pair in case]))
            print(f"{name:33}", row(table[-1][:, 0], table[-1][:, 1]), flush=True)
    before, after = np.moveaxis(table, 2, 0)
    print(f"{'all':33}", row(before, after))
    for name, figure in (("error", ERROR), ("CPU", CPU)):
        ratios = after[..., figure] / before[..., figure]
        print(
            f"{name}, after over before: {geometric_mean(ratios):.3f}", "({:.3f} to {:.3f})".format(*interval(ratios))
        )
    changes = geometric_mean(after[..., ERROR] / before[..., ERROR], 1)
    print(f"worst case: {arguments.cases[changes.argmax()]}, {changes.max():.2f} times the error")
    return is_worse(before, after)


if __name__ == "__main__":
    sys.exit(main())
