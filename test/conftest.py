import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from spec_slam.runtime.process import configure_process

configure_process()
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ["ROS_HOME"] = tempfile.mkdtemp()
atexit.register(shutil.rmtree, os.environ["ROS_HOME"], ignore_errors=True)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def walk():
    """Four seconds in a matte room."""
    from scenes import filmed

    return filmed(seed=2, glossy=False, frame_count=60)


@pytest.fixture(scope="session")
def folder(walk, tmp_path_factory):
    from writers import write_folder

    return write_folder(tmp_path_factory.mktemp("tum") / "walk", walk.frames)


@pytest.fixture(scope="session")
def real_data():
    if "SPEC_SLAM_TEST_DATA" not in os.environ:
        pytest.skip("SPEC_SLAM_TEST_DATA is not set")
    return Path(os.environ["SPEC_SLAM_TEST_DATA"])
