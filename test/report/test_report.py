import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from commands import spec_slam
from floors import DENSE
from scenes import Run, filmed, later
from spec_slam import Config, Slam
from spec_slam.io.datasets.truth import read_truth
from writers import write_folder

# Runs after the page's own script: tries the controls as a user would, and writes down what happened.
PROBE = """<script>
const drawn = () => {
  const pixels = new Uint8Array(4 * gl.canvas.width * gl.canvas.height);
  gl.readPixels(0, 0, gl.canvas.width, gl.canvas.height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
  return pixels.filter((value, at) => at % 4 == 3 && value).length;
};
const zoomedBy = (ctrlKey) => {
  scene.reset();
  for (let at = 0; at < 30; at++) gl.canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 4, ctrlKey }));
  return scene.range / scene.fitted;
};
document.body.style.width = "368px";
scene.reset();
const seen = { before: drawn() };
gl.canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "t" }));
Object.assign(seen, { after: drawn(), scrolled: zoomedBy(false), pinched: zoomedBy(true) });
seen.cameras = [...run.seconds.keys()].filter((at) => at % 5 == 0).map((at) => (pointAt(at), !scene.camera.hidden));
seen.width = document.body.scrollWidth;
scene.reset();
document.body.append(`seen ${JSON.stringify(seen)}`);
</script>"""


def in_a_browser(report, profile):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    report.write_text(report.read_text().replace("</html>", PROBE))
    flags = ["--headless", "--dump-dom", "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--no-first-run"]
    flags += ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={profile}", report.as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    page = re.sub(r"<script>.*?</script>", "", page, flags=re.S)
    seen = json.loads(re.search(r"seen (\{.*\})", page)[1])
    assert seen["width"] <= 400
    assert seen["scrolled"] == 1 < seen["pinched"] < 3
    return page, seen


def test_the_page_draws_the_run_and_keeps_users_text_as_text(walk, tmp_path):
    dark = [replace(frame, image=0 * frame.image) for frame in walk.frames[30:33]]
    text = "</script><img src=x onerror=alert(1)> /*SCRIPTS*/ ü"
    with Slam(DENSE, tmp_path / "out") as slam:
        for frame in walk.frames[:30] + dark:
            slam.track(frame)
        error_m = slam.finish(walk.truth, input=text, warnings=[text]).trajectory.error_m(walk.truth)
    source = (tmp_path / "out/report.html").read_text()
    assert '"tracking", "lost", "lost", "lost"]' in source
    assert "http" not in source.replace("http-equiv", "")
    page, seen = in_a_browser(tmp_path / "out/report.html", tmp_path / "profile")
    assert page.count(html.escape(text, quote=False)) == 3
    assert f"error is {100 * error_m:.2f} cm" in page
    assert f"<td>APE, cm</td><td>{100 * error_m:.2f}</td>" in page
    assert all(part in page for part in ("30 of 33", "Mesh", "True path", "the place was lost", "the image was dark"))
    assert 'aria-label="The floor plan" tabindex' in page
    assert 2000 < seen["before"] != seen["after"] > 2000


def report_of(frames, folder, config=None, **notes):
    with Slam(config, folder / "out") as slam:
        for frame in frames:
            slam.track(frame)
        slam.finish(**notes)
    summary = json.loads((folder / "out/summary.json").read_text())
    page, seen = in_a_browser(folder / "out/report.html", folder / "profile")
    assert next(iter(summary)) == "verdict"
    assert f'class="{summary["outcome"]}">{html.escape(summary["verdict"], quote=False)}<' in page
    return summary, page, seen


def test_a_good_run_with_true_poses_in_other_axes(walk, tmp_path):
    truth = replace(walk.truth, poses=walk.truth.poses * [1, -1, -1, 1])
    summary, page, seen = report_of(walk.frames[:30], tmp_path, truth=truth)
    assert summary["outcome"] == "good"
    assert float(re.search(r"<td>APE, °</td><td>(.*?)<", page)[1]) < 5
    assert re.search(r"The largest is [\d.]+ cm, at [\d.]+ s", page)
    assert all(seen["cameras"])


def test_a_split_run_shows_each_part_and_no_camera_between_them(walk, tmp_path):
    dark = [replace(frame, image=0 * frame.image) for frame in walk.frames[30:38]]
    summary, page, seen = report_of(walk.frames[:30] + dark + later(filmed(3, False, 60).frames[:20], 2.6), tmp_path)
    assert summary["outcome"] == "poor"
    assert re.search(r"broke into 2 parts.* from 2.0 to .* the image was dark", summary["verdict"])
    assert all(part in page for part in ("Part 2, set aside", "start of part 2", "lost at 2.0 s"))
    assert seen["cameras"] == [True] * 6 + [False] * 2 + [True] * 4  # every fifth frame; 30 to 37 are dark


def test_a_failed_localisation_says_so_and_labels_the_map_as_loaded(walk, tmp_path):
    Run(walk.frames[:20]).slam.save_map(tmp_path / "map.db")
    config = Config().updated({"map.path": str(tmp_path / "map.db"), "map.localize": True})
    summary, page, _ = report_of(filmed(3, False, 60).frames[:15], tmp_path, config)
    assert summary["outcome"] == "failed"
    assert "map.start_pose" in summary["verdict"]
    assert "with those loaded from" in page


def test_an_interrupted_run_says_so(walk, tmp_path):
    assert "was stopped after 0.6 s" in report_of(walk.frames[:10], tmp_path, interrupted=True)[0]["verdict"]


def test_poses_that_came_only_in_the_end_are_told_from_live_ones():
    frames = filmed(2, False, 105, rate_hz=7.5).frames
    summary = Run(frames[:25] + frames[50:]).slam.finish().summary
    assert summary["outcome"] == "fair"
    assert summary["tracked"] >= 77 > summary["live_states"]["tracking"]
    assert "live the place was unknown" in summary["verdict"]


def test_a_faulty_truth_file_costs_only_the_errors(walk, tmp_path):
    folder = write_folder(tmp_path / "walk", walk.frames[:5])
    (folder / "groundtruth.txt").write_text("1 2 3\n")
    assert "groundtruth.txt:1: got 3 values" in spec_slam("run", folder, "--out", tmp_path / "out").stderr
    assert "true poses cannot be used" in (tmp_path / "out/report.html").read_text()


def test_true_poses_are_read_in_each_layout(walk, tmp_path):
    tum, kitti, euroc = tmp_path / "tum", tmp_path / "sequences/06", tmp_path / "euroc/mav0"
    for folder in (tum, kitti, tmp_path / "poses", euroc / "cam0", euroc / "state_groundtruth_estimate0"):
        folder.mkdir(parents=True)
    walk.truth.write(tum / "groundtruth.txt")
    rows, mounting = np.loadtxt(tum / "groundtruth.txt"), np.eye(4)
    np.savetxt(kitti / "times.txt", rows[:, 0])
    np.savetxt(tmp_path / "poses/06.txt", walk.truth.poses[:, :3].reshape(-1, 12))
    mounting[0, 3] = 0.1
    (euroc / "cam0/sensor.yaml").write_text(f"T_BS: {{data: {mounting.ravel().tolist()}}}")
    columns = [walk.truth.stamps_ns, rows[:, 1:4] - 0.1 * walk.truth.poses[:, :3, 0], rows[:, [7, 4, 5, 6]]]
    np.savetxt(
        euroc / "state_groundtruth_estimate0/data.csv", np.column_stack([*columns, np.zeros((60, 9))]), delimiter=","
    )
    for folder in (tum, kitti, euroc.parent):
        assert read_truth(folder).poses == pytest.approx(walk.truth.poses, abs=1e-5)
        assert read_truth(folder).stamps_ns == pytest.approx(walk.truth.stamps_ns, abs=1000)
