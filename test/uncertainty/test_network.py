import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from commands import spec_slam
from scenes import CAMERA, area_under_roc, filmed
from spec_slam.errors import ConfigError
from spec_slam.geometry.poses import invert
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import render
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.simulation.sensors import brightness
from spec_slam.uncertainty.motion import View, mismatch
from spec_slam.uncertainty.network import SHIPPED_WEIGHTS, UncertaintyNetwork


def test_the_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize("given", ["colour and depth", "colour", "grey"])
def test_reflections_are_told_from_posters(given):
    network, scores, shares = UncertaintyNetwork(), [], []
    for seed in range(10, 18):
        scene, walk = room(seed, seed % 4 > 0), Walk(seed)
        frame = next(SimulatedRecording(scene, walk, camera=CAMERA).frames())
        layers = render(scene, CAMERA.pixel_rays(), walk.pose(0))
        image = brightness(frame.image) if given == "grey" else frame.image
        scores.append(network.predict(image, frame.depth_m if "depth" in given else None).image())
        shares.append(brightness(layers.specular) / brightness(layers.specular + layers.diffuse + 1e-6))
    scores, shares = np.array(scores), np.array(shares)
    clear = (shares > 0.5) | (shares < 0.01)
    assert area_under_roc(scores[clear], shares[clear] > 0.5) > 0.85


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (480, 848, 3), (1520, 2704, 3)])
def test_the_mask_has_the_size_of_the_image(shape):
    assert UncertaintyNetwork().predict(np.zeros(shape, np.uint8)).image().shape == shape[:2]


def test_other_files_are_refused_as_weights(tmp_path):
    with pytest.raises(ConfigError, match="does not exist"):
        UncertaintyNetwork(tmp_path / "w.onnx")
    (tmp_path / "w.onnx").write_text("weights")
    with pytest.raises(ConfigError, match="is not a network"):
        UncertaintyNetwork(tmp_path / "w.onnx")


def test_real_highlights_are_found(real_data):
    areas = []
    for path in sorted((real_data / "highlights").glob("*_diffuse.png")):
        image, diffuse = (
            cv2.imread(name, cv2.IMREAD_COLOR_RGB) for name in (str(path).replace("_diffuse", ""), str(path))
        )
        highlight = (image.astype(float) - diffuse).mean(2) > 15
        areas.append(area_under_roc(UncertaintyNetwork().predict(image).image(), highlight))
    assert len(areas) == 4
    assert np.mean(areas) > 0.9


@pytest.mark.parametrize("glossy", [False, True])
def test_only_reflections_fail_to_match_the_last_keyframe(glossy):
    film = filmed(1, glossy, 60, look_down_rad=0.4)
    views = (View.halved(film.frames[at].image, film.frames[at].depth_m) for at in (5, 0))
    found = mismatch(*views, CAMERA, invert(film.truth.poses[0]) @ film.truth.poses[5])
    assert ((found > 0.3).mean() > 0.03) == glossy


def test_the_command_takes_depth(folder, tmp_path):
    image, depth, out = folder / "rgb/0.png", folder / "depth/0.png", tmp_path / "mask.png"
    spec_slam("mask", image, "--out", tmp_path / "plain.png")
    spec_slam("mask", image, "--depth", depth, "--out", out)
    assert out.read_bytes() != (tmp_path / "plain.png").read_bytes()
    cv2.imwrite(str(tmp_path / "small.png"), cv2.imread(str(depth), -1)[::2, ::2])
    assert "aligned" in spec_slam("mask", image, "--depth", tmp_path / "small.png", "--out", out, status=1).stderr
    assert "picture of depth" in spec_slam("mask", image, "--depth", image, "--out", out, status=1).stderr


def test_weights_that_take_no_motion_still_run(walk, tmp_path):
    """Those that 0.2.0 wrote have five channels."""
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 5, "height", "width"])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    kernel = numpy_helper.from_array(np.zeros((2, 5, 2, 2), np.float32), "kernel")
    node = helper.make_node("Conv", ["image", "kernel"], ["logits"], strides=[2, 2])
    graph = helper.make_graph([node], "old", [image], [logits], [kernel])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    (tmp_path / "old.onnx").write_bytes(model.SerializeToString())
    assert (UncertaintyNetwork(tmp_path / "old.onnx").predict(walk.frames[0].image).layers == 0.5).all()
