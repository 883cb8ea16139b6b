import subprocess
import sys

import pytest
import yaml

from graph import ROOT
from spec_slam.errors import ConfigError
from spec_slam.ros.arguments import ARGUMENTS, SETTINGS, Arguments

KEYS = SETTINGS | {"serial": "realsense.serial", "rate": "replay.rate"}


def parsed(**given):
    defaults = {name: default for name, (default, _) in ARGUMENTS.items()} | dict.fromkeys(KEYS, "")
    return Arguments(defaults | {"params_file": str(ROOT / "config/spec_slam.yaml")} | given, KEYS)


def test_they_need_nothing_that_the_systems_python_lacks():
    script = "import spec_slam.ros.arguments, spec_slam.ros.main"
    done = subprocess.run([sys.executable, "-S", "-E", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_only_those_that_are_given_override_the_parameter_file():
    assert parsed().overrides == {}
    overrides = parsed(dense="True", localize="0", map="2027", rate="2").overrides
    assert overrides == {"dense.enabled": True, "map.localize": False, "map.path": "2027", "replay.rate": 2.0}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dense": "maybe"}, "dense is 'maybe'; expected true or false"),
        ({"rate": "fast"}, "rate is 'fast'; expected a number"),
        ({"rate": "0"}, "replay.rate is 0.0"),
        ({"sensor": "lidar"}, "input.sensor is 'lidar'"),
        ({"record": "."}, "which exists; name a new folder"),
        ({"nodes": "both"}, "nodes is 'both'"),
        ({"params_file": "absent.yaml"}, "absent.yaml, which is not a file"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(ConfigError, match=message):
        parsed(**given)


def test_a_recording_has_all_that_a_run_may_use():
    command = parsed(record="new", namespace="robot", depth_topic="/d/image/compressedDepth").recorder_command()
    wanted = "/robot/camera/camera/depth/camera_info", "/d/camera_info", "/robot/tf", "/robot/tf_static"
    assert {*wanted, "nav_msgs/msg/Odometry"} <= set(command)


def test_a_serial_number_that_starts_with_zero_reaches_the_node_as_text(graph, tmp_path):
    overrides = parsed(serial="038122250356").overrides
    (tmp_path / "given.yaml").write_text(yaml.dump({"/**": {"ros__parameters": overrides}}))  # as launch_ros does
    graph.start("realsense", arguments=["--params-file", tmp_path / "given.yaml"])
    graph.until(lambda: graph.log("realsense"))
    assert "no RealSense" in graph.log("realsense")
    graph.stop("realsense")
