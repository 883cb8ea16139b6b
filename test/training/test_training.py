from pathlib import Path

import numpy as np
import pytest
import torch

from commands import spec_slam
from spec_slam.errors import InputError
from spec_slam.training.uncertainty.loss import UncertaintyLoss
from spec_slam.training.uncertainty.model import load_onnx
from spec_slam.training.uncertainty.photographed import photographed_samples
from spec_slam.training.uncertainty.recorded import recorded_samples
from spec_slam.training.uncertainty.teacher import read_regions
from spec_slam.uncertainty.inputs import as_tensor, input_size, shrink
from spec_slam.uncertainty.network import SHIPPED_WEIGHTS, UncertaintyNetwork


def test_torch_and_onnx_runtime_agree(walk):
    frame = walk.frames[0]
    tensor = torch.from_numpy(as_tensor(*shrink(frame.image, frame.depth_m, input_size(320, 240))))
    expected = load_onnx(SHIPPED_WEIGHTS)(tensor[None])[0].sigmoid().permute(1, 2, 0).detach().numpy()
    assert np.abs(UncertaintyNetwork().predict(frame.image, frame.depth_m).layers - expected).max() < 1e-3


@pytest.mark.parametrize(("residual", "direction"), [(0.3, 1), (0.01, -1)])
def test_without_labels_the_residual_alone_teaches(residual, direction):
    logits, ones = torch.zeros(1, 2, 4, 4, requires_grad=True), torch.ones(1, 4, 4)
    batch = {
        "residual": residual * ones,
        "contrast": 0.5 * ones,
        "specular_share": ones * np.nan,
        "depth_fault": ones * np.nan,
    }
    UncertaintyLoss()(logits, batch).backward()
    assert (direction * logits.grad[:, 0] < 0).all()


def test_true_poses_leave_little_residual_in_a_matte_room(walk):
    samples = list(recorded_samples(walk.frames[:12], walk.truth))
    assert len(samples) > 6
    assert np.nanmedian([sample["residual"] for sample in samples]) < 0.03


def test_fine_tuning_resumes_and_its_weights_can_be_selected(folder, tmp_path):
    out, image = tmp_path / "tuned", folder / "rgb/0.png"
    command = "train", "uncertainty", folder, "--out", out, "--samples", 8, "--steps", 12
    assert "mask.weights" in spec_slam(*command).stdout
    weights = (out / "uncertainty.onnx").read_bytes()
    assert "12/12" in spec_slam(*command).stderr
    assert (out / "uncertainty.onnx").read_bytes() == weights != SHIPPED_WEIGHTS.read_bytes()
    assert "another training" in spec_slam(*command, "--seed", 2, status=1).stderr
    spec_slam("mask", image, "--out", tmp_path / "shipped.png")
    spec_slam("mask", image, "--out", tmp_path / "tuned.png", "--set", f"mask.weights={out}/uncertainty.onnx")
    assert (tmp_path / "shipped.png").read_bytes() != (tmp_path / "tuned.png").read_bytes()


def test_a_reflection_is_painted_only_on_the_ground_and_is_labelled(folder):
    kinds = np.eye(4, dtype=np.float32)[(np.arange(20) >= 10)[:, None].repeat(20, 1).astype(int)]
    shares = np.array(
        [each["specular_share"] for each in photographed_samples([folder / "rgb/0.png"], lambda _: kinds, 0)]
    )
    assert shares[:6].max() < 0.05
    assert shares[6:, -8:].mean() > 0.15
    assert np.median(shares[6:, :2]) < 0.05


def test_the_shipped_regions_are_read_and_a_wrong_kind_is_named(tmp_path):
    assert len(read_regions(Path(__file__).parents[2] / "docs/mask_data/regions.csv")) == 226
    (tmp_path / "r.csv").write_text("image,kind,left,top,right,bottom\na.jpg,wet,0,0,10,10\n")
    with pytest.raises(InputError, match=r"r\.csv:2"):
        read_regions(tmp_path / "r.csv")
