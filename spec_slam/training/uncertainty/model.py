"""The uncertainty network in torch, and its ONNX file."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from spec_slam.training.uncertainty.encoder import WIDTHS, Encoder
from spec_slam.uncertainty.inputs import CHANNELS


def _conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    nn.init.kaiming_normal_(conv.weight, a=1.0)
    return conv


class UncertaintyNet(nn.Module):
    """A small U-Net, told by a pretrained encoder what the things in view are.

    Gives two logits per pixel at half resolution: view dependence, and a fault in the sensor's depth.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(_conv(a, b, stride=2) for a, b in ((CHANNELS, 16), (16, 32), (32, 48), (48, 64)))
        self.encode = nn.ModuleList(_conv(width, width) for width in (16, 32, 48, 64))
        self.context = nn.ModuleList(_conv(64, 64, dilation=dilation) for dilation in (2, 4, 1))
        self.up = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in ((64, 48), (48, 32), (32, 16)))
        self.decode = nn.ModuleList(_conv(width, width) for width in (48, 32, 16))
        self.head = nn.Conv2d(16, 2, 1)
        self.encoder = Encoder()
        self.lateral = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(WIDTHS, (48, 64, 64), strict=True))
        for parameter in self.lateral.parameters():
            parameter.data *= 0.02

    def forward(self, x: Tensor) -> Tensor:
        eighth, sixteenth, coarse = (
            conv(each) for conv, each in zip(self.lateral, self.encoder(x[:, :3]), strict=True)
        )
        skips, hints = [], (None, None, eighth, sixteenth + interpolate(coarse, sixteenth.shape[2:]))
        for down, encode, hint in zip(self.down, self.encode, hints, strict=True):
            x = relu(down(x) if hint is None else down(x) + hint)
            x = relu(x + encode(x))
            skips.append(x)
        for conv in self.context:
            x = relu(x + conv(x))
        for up, decode, skip in zip(self.up, self.decode, skips[-2::-1], strict=True):
            x = interpolate(up(x), scale_factor=2.0) + skip
            x = x + relu(decode(x))
        logits: Tensor = self.head(x)
        return logits


def save_onnx(network: UncertaintyNet, path: Path) -> None:
    plain = UncertaintyNet()
    plain.load_state_dict(network.state_dict())
    sizes = {"image": {2: "height", 3: "width"}, "logits": {2: "half_height", 3: "half_width"}}
    example = (torch.zeros(1, CHANNELS, 240, 320),)
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor stores source paths in the file.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            plain, example, path, input_names=["image"], output_names=["logits"], dynamic_axes=sizes, dynamo=False
        )


def load_onnx(path: Path) -> UncertaintyNet:
    network = UncertaintyNet()
    weights = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in onnx.load(path).graph.initializer}
    if "encoder.stem.weight" not in weights:  # 0.2.0 had no encoder, and saw no motion
        network.encoder.load_pretrained()
        weights["down.0.weight"] = nn.functional.pad(weights["down.0.weight"], (0, 0, 0, 0, 0, 1))
    network.load_state_dict(network.state_dict() | weights)
    return network
