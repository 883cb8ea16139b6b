import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_colcon_installs_a_package_that_works_away_from_the_source(folder, tmp_path):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "install")
    shutil.copytree(ROOT, tmp_path / "src/spec_slam", ignore=ignored)
    subprocess.run(["colcon", "build"], cwd=tmp_path, check=True, capture_output=True)
    shutil.rmtree(tmp_path / "src")
    prefix = tmp_path / "install/spec_slam"
    assert [path.name for path in (tmp_path / "install").iterdir() if path.is_dir()] == ["spec_slam"]
    assert all(os.access(prefix / "lib/spec_slam" / node.name, os.X_OK) for node in (ROOT / "nodes").iterdir())
    assert all((prefix / "share/spec_slam" / name).exists() for name in ("launch/demo.launch.py", "rviz", "config"))
    # colcon's Python may lack the dependencies, so its command must not shadow the environment's, or run under it.
    assert not (prefix / "bin").exists()
    assert (prefix / "lib/spec_slam/spec-slam").read_text().startswith("#!/usr/bin/env python3\n")
    script = f'source install/setup.bash && {sys.executable} -c "import spec_slam; print(spec_slam.__file__)" && '
    script += f"spec-slam mask {folder}/rgb/0.png --out mask.png"
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert done.stdout.startswith(str(prefix))
    assert (tmp_path / "mask.png").exists()
