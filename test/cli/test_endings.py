"""However a run ends, what it knew is written and nothing of the user's is lost."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from commands import COMMAND, spec_slam
from floors import DENSE
from spec_slam import Config, Slam
from spec_slam.backend.map.map_file import read_map
from spec_slam.errors import InputError
from spec_slam.mappers.dense.mapper import DenseMapper
from writers import read_trajectory, write_folder


@pytest.fixture
def held(walk, tmp_path):
    """Starts a run, and holds it at its 30th frame for as long as the block lasts."""
    gate = write_folder(tmp_path / "walk", walk.frames) / "rgb/30.png"
    image = gate.read_bytes()
    gate.unlink()
    os.mkfifo(gate)

    @contextmanager
    def hold(*prefix, **options):
        command = [*prefix, *COMMAND, "run", tmp_path / "walk", "--out", tmp_path / "out"]
        with subprocess.Popen(command, start_new_session=True, cwd=tmp_path, **options) as process:
            with gate.open("wb") as pipe:
                yield process
                pipe.write(image)
            process.wait(120)

    return hold


def outcome(walk, out):
    trajectory = read_trajectory(out / "trajectory.txt")
    assert trajectory.error_m(walk.truth) < 0.01
    assert len(read_map(out / "map.db").keyframes)
    return len(trajectory), json.loads((out / "summary.json").read_text())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_results_so_far(held, walk, tmp_path, number):
    with held(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as process:
        os.killpg(process.pid, number)
    count, summary = outcome(walk, tmp_path / "out")
    assert (process.returncode, summary["interrupted"]) == (130, True)
    assert 20 < count <= 31


def test_under_nohup_a_run_outlives_its_terminal_and_its_pipes(held, walk, tmp_path):
    with held("nohup", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        process.stderr.close()
        os.killpg(process.pid, signal.SIGHUP)
    assert (process.returncode, outcome(walk, tmp_path / "out")[0]) == (0, 60)


def test_a_killed_back_end_leaves_the_live_poses(held, walk, tmp_path):
    with held() as process:
        while not (tmp_path / "out/map.db").exists():
            time.sleep(0.05)
        psutil.Process(process.pid).children()[0].kill()
    count, summary = outcome(walk, tmp_path / "out")
    assert process.returncode == 1
    assert count > 20
    assert "back end has stopped" in summary["failure"]


def test_a_second_run_into_the_same_folder_is_refused_before_it_moves_anything(held, walk, folder, tmp_path):
    with held() as process:
        os.killpg(process.pid, signal.SIGSTOP)
        try:
            assert "another run" in spec_slam("run", folder, "--out", tmp_path / "out", status=1).stderr
        finally:
            os.killpg(process.pid, signal.SIGCONT)
    assert (process.returncode, outcome(walk, tmp_path / "out")[0]) == (0, 60)
    assert not (tmp_path / "out/earlier_1").exists()


def test_an_error_in_the_users_program_leaves_the_poses_so_far(walk, tmp_path):
    def program():
        with Slam(out=tmp_path) as slam:
            for frame in walk.frames[:20]:
                slam.track(frame)
            raise KeyError("mine")

    with pytest.raises(KeyError):
        program()
    count, summary = outcome(walk, tmp_path)
    assert (count, summary["failure"]) == (20, "'mine'")


@pytest.mark.parametrize("stage", ["mesh", "objects"])
def test_ctrl_c_stops_a_mapper_and_keeps_the_rest(walk, tmp_path, monkeypatch, stage):
    def endless(*_):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the mapper went on")

    monkeypatch.setattr(DenseMapper, "update", endless)
    with Slam(DENSE.updated({"objects.enabled": stage == "objects"}), tmp_path, detector=endless) as slam:
        for frame in walk.frames[:20]:
            slam.track(frame)
        with pytest.raises(KeyboardInterrupt):
            slam.finish()
    count, summary = outcome(walk, tmp_path)
    assert (count, summary["interrupted"], "failure" in summary) == (20, True, False)
    assert (tmp_path / "report.html").exists()
    assert not read_map(tmp_path / "map.db").snapshots["examined"].any()  # so `export` can still find the objects


def test_the_folder_is_free_again_after_a_refusal(tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match="does not exist"):
            Slam(Config().updated({"map.path": str(tmp_path / "none.db")}), tmp_path)


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    """Files stand where the caches' folders would go, which stops root too."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "program.py").write_text("from spec_slam.runtime.jit import kernel\nprint(kernel(lambda x: x + 1)(1))")
    environment = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    environment["HOME"] = str(tmp_path / "__pycache__")
    done = subprocess.run([sys.executable, tmp_path / "program.py"], env=environment, capture_output=True, text=True)
    assert (done.stdout, "NUMBA_CACHE_DIR" in done.stderr) == ("2\n", True)
