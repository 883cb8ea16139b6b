import os
import resource
import signal
import sqlite3
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from floors import DENSE
from scenes import Run, crossed, later
from spec_slam import Config, Slam, State
from spec_slam.backend import backend
from spec_slam.backend.graph.structure import Structure
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map_session import MapSession
from spec_slam.errors import BackendError, InputError, OutputError
from spec_slam.io.output import set_aside
from spec_slam.mappers.reconstruction import Reconstruction


@pytest.fixture
def world(walk):
    world = Run(walk.frames[:20], DENSE).backend.map
    world.compact()
    return world


@pytest.fixture
def path(world, tmp_path):
    writer = MapWriter(tmp_path / "my map?.db")
    writer.save(world)
    writer.close()
    return writer.path


def contents(world):
    return world.pictures | {
        (table, name): column.tobytes()
        for table, each in world.tables().items()
        for name, column in each.columns()
        if name != "settled"
    }


def test_every_save_reads_back_whole_as_the_map_grows_and_shrinks(walk, tmp_path):
    run, writer = Run(config=DENSE), MapWriter(tmp_path / "map.db")
    for start in range(0, 60, 20):
        run.feed(walk.frames[start : start + 20])
        run.backend.map.remove_landmarks(np.arange(start * 5))
        run.backend.map.compact()
        writer.save(run.backend.map)
        assert contents(read_map(writer.path)) == contents(run.backend.map)


def test_two_runs_cannot_write_one_map(world, path):
    writer = MapWriter(path)
    writer.save(world)
    with pytest.raises(OutputError, match="another run"):
        MapWriter(path)
    assert contents(read_map(path)) == contents(world)


def sql(statement):
    def run(path):
        with sqlite3.connect(path) as database:
            database.execute(statement)

    return run


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "does not exist"),
        (lambda path: path.write_bytes(b""), "not a spec_slam map"),
        (lambda path: path.write_bytes(b"\x80\x04cos\nsystem\n" * 99), "not a spec_slam map"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (sql("PRAGMA application_id = 0"), "not a spec_slam map"),
        (sql("PRAGMA user_version = 99"), "format 99"),
        (sql("UPDATE blocks SET crc = 0 WHERE name = 'landmarks.patch'"), "checksum of landmarks.patch"),
        (sql("UPDATE pictures SET data = substr(data, 2)"), "pictures"),
        (sql("DELETE FROM blocks WHERE name = 'links.first'"), "damaged"),
        (sql("UPDATE facts SET value = 1e12 WHERE name = 'landmarks'"), "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(path, spoil, message):
    spoil(path)
    with pytest.raises(InputError, match=message):
        read_map(path)


@pytest.mark.parametrize("first_save", [True, False])
def test_a_full_disk_leaves_the_earlier_map(walk, world, path, first_save):
    writer, larger = MapWriter(path), Run(walk.frames, DENSE).backend.map
    if not first_save:
        writer.save(world)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 4096, limits[1]))
    try:
        with pytest.raises(OutputError, match="cannot save"):
            writer.save(larger)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(read_map(path)) == contents(world)
    writer.save(larger)
    assert len(read_map(path).keyframes) == len(larger.keyframes)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_twenty_kills_in_the_midst_of_saving_leave_whole_maps(world, path):
    for delay_s in np.random.default_rng(0).uniform(0.002, 0.08, 20):
        if not (child := os.fork()):
            try:
                writer = MapWriter(path)
                for generation in range(1, 10**6):
                    world.landmarks["position_m"][:] = world.edges["shared"][:] = generation % 256
                    writer.save(world)
            finally:
                os._exit(1)
        time.sleep(delay_s)
        os.kill(child, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
        saved = read_map(path)
        if contents(saved) != contents(world):
            assert len(np.union1d(saved.landmarks["position_m"], saved.edges["shared"])) == 1


def test_a_killed_back_end_leaves_a_map_of_all_but_the_last_seconds(walk, tmp_path):
    frames = [replace(frame, stamp_ns=(1 + index) * 300_000_000) for index, frame in enumerate(walk.frames)]
    with Slam(Config(), tmp_path) as slam:
        for frame in frames:
            slam.track(frame)
        slam._backend._process.kill()
        with pytest.raises(BackendError):
            slam.finish()
    assert frames[-1].stamp_ns - read_map(tmp_path / "map.db").keyframes["stamp_ns"].max() < 10e9


def test_a_map_of_format_2_opens_whole():
    map_session = MapSession(Config())
    map_session.load(Path(__file__).with_name("format_2.db"))
    contents = map_session.contents()
    assert [each.shape.category for each in contents.objects] == ["chair"]
    assert contents.objects[0].T_map_object[:3, 3] == pytest.approx([2.0, 0.5, -0.8], abs=1e-6)
    assert len(contents.snapshots.shiny) == 1
    assert Reconstruction.of(DENSE, contents).grid.cells.max() == 100


def test_a_map_of_format_3_opens_whole():
    world = read_map(Path(__file__).with_name("format_3.db"))
    assert all(len(world.tables()[name]) for name in ("edges", "walls", "reflectors", "edits", "snapshots"))
    assert world.is_grounded
    assert (world.keyframes["wheels"]["epoch"] > 0).all()
    structure = Structure(world, np.arange(len(world.landmarks)), reweights=False)
    assert np.median(np.abs(structure.system.residuals)) < 1


def test_a_map_of_format_1_opens_whole():
    world = read_map(Path(__file__).with_name("format_1.db"))
    assert [len(table) for table in world.tables().values()] == [2, 108, 147, 1, 0, 0, 0, 0, 0, 0, 0]
    structure = Structure(world, np.arange(len(world.landmarks)), reweights=False)
    assert np.median(np.abs(structure.system.residuals)) < 1


def test_a_map_that_another_run_is_writing_is_never_moved_or_replaced(world, tmp_path):
    first, second = MapWriter(path := tmp_path / "map.db"), MapWriter(path)
    first.save(world)
    for attempt in (lambda: second.save(Map()), lambda: set_aside(tmp_path, [path])):
        with pytest.raises(OutputError, match="another run"):
            attempt()
    assert list(tmp_path.iterdir()) == [path]
    assert contents(read_map(path)) == contents(world)


def test_a_file_that_took_the_maps_place_is_set_aside_whole(world, path):
    writer = MapWriter(path)
    writer.save(world)
    path.unlink()
    path.write_text("mine")
    writer.save(world)
    assert (path.parent / "earlier_1" / path.name).read_text() == "mine"
    assert contents(read_map(path)) == contents(world)


@pytest.mark.parametrize("fault", ["exception", "keyframes", "landmarks"])
def test_a_damaged_map_is_not_saved_over_the_good_one(walk, tmp_path, monkeypatch, fault):
    run = Run(walk.frames[:20])
    run.map_session.write_to(tmp_path / "map.db")
    run.map_session.save()
    good = (tmp_path / "map.db").read_bytes()
    if fault == "exception":
        monkeypatch.setattr(backend, "adjust", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run.feed(walk.frames[20:])
    else:
        run.feed(walk.frames[20:])
        getattr(run.backend.map, fault)["T_map_camera" if fault == "keyframes" else "position_m"][-1] = np.nan
    with pytest.raises(OutputError, match="cannot save"):
        run.map_session.flush()
    run.slam.close()
    assert (tmp_path / "map.db").read_bytes() == good


def test_localising_changes_nothing_of_what_the_map_held(walk, tmp_path):
    run = Run(walk.frames[:40])
    run.map_session.set_localizing(True)
    world = run.backend.map
    before = {(table, name): column.copy() for table, each in world.tables().items() for name, column in each.columns()}
    for lap in range(1, 4):  # the board hides landmarks for long enough to get them culled
        run.feed(later([crossed(frame, 80 * lap - 60) for frame in walk.frames], 10 * lap))
    assert sum(result.state is State.TRACKING for result in run.results[40:]) > 100
    run.slam.save_map(tmp_path / "copy.db")
    run.map_session.set_localizing(False)
    for kept in (world, read_map(tmp_path / "copy.db")):
        for (table, name), column in before.items():
            assert name == "settled" or kept.tables()[table][name][: len(column)].tobytes() == column.tobytes(), name
