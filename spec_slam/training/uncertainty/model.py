"""The uncertainty network in torch, and its ONNX file."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from spec_slam.uncertainty.inputs import CHANNELS


def _conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    nn.init.kaiming_normal_(conv.weight, a=1.0)
    return conv


class UncertaintyNet(nn.Module):
    """A small U-Net. Its deepest level sees most of the image, since a reflection is known by what it mirrors.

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

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down, encode in zip(self.down, self.encode, strict=True):
            x = relu(down(x))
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
    weights = onnx.load(path).graph.initializer
    network.load_state_dict({weight.name: torch.tensor(onnx.numpy_helper.to_array(weight)) for weight in weights})
    return network
