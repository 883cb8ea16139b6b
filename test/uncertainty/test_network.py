import cv2
import numpy as np
import pytest

from scenes import CAMERA, area_under_roc
from spec_slam.errors import ConfigError
from spec_slam.simulation.motion import Walk
from spec_slam.simulation.raycast import render
from spec_slam.simulation.recording import SimulatedRecording, room
from spec_slam.simulation.sensors import brightness
from spec_slam.uncertainty.network import SHIPPED_WEIGHTS, UncertaintyNetwork


def test_the_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size < 2e6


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
