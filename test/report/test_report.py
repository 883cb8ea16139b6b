import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from commands import spec_slam
from floors import DENSE
from spec_slam import Slam
from spec_slam.io.datasets.truth import read_truth
from writers import write_folder

# Runs after the page's own script: turns the view, and notes how much of it is drawn before and after.
PROBE = """<script>
const drawn = () => {
  const pixels = new Uint8Array(4 * gl.canvas.width * gl.canvas.height);
  gl.readPixels(0, 0, gl.canvas.width, gl.canvas.height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
  return pixels.filter((value, at) => at % 4 == 3 && value).length;
};
scene.draw();
const before = drawn();
gl.canvas.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementX: 90 }));
document.body.append(`drawn ${before} ${drawn()}`);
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
    return re.sub(r"<script>.*?</script>", "", page, flags=re.S)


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
    page = in_a_browser(tmp_path / "out/report.html", tmp_path / "profile")
    assert page.count(html.escape(text, quote=False)) == 3
    assert f"error is {100 * error_m:.2f} cm" in page
    assert f"<td>APE, cm</td><td>{100 * error_m:.2f}</td>" in page
    assert all(part in page for part in ("30 of 33", "Mesh", "True path", "data:image/jpeg", "data:image/png"))
    before, after = map(int, re.search(r"drawn (\d+) (\d+)", page).groups())
    assert min(before, after) > 5000
    assert before != after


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
