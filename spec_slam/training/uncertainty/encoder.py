"""The first stages of MobileNetV3-Small (Howard et al. 2019), which bring what it has learnt from real photographs."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import hardsigmoid, hardswish, relu

PRETRAINED = "timm/mobilenetv3_small_100.lamb_in1k"
WIDTHS = 24, 48, 96  # of the features at an 8th, a 16th and a 32nd of the size
# Each block's name in the pretrained file, and its kernel, stride, and hidden, gate and output widths.
_BLOCKS = {
    "0.0": (3, 2, 16, 8, 16),
    "1.0": (3, 2, 72, 0, 24),
    "1.1": (3, 1, 88, 0, 24),
    "2.0": (5, 2, 96, 24, 40),
    "2.1": (5, 1, 240, 64, 40),
    "2.2": (5, 1, 240, 64, 40),
    "3.0": (5, 1, 120, 32, 48),
    "3.1": (5, 1, 144, 40, 48),
    "4.0": (5, 2, 288, 72, 96),
    "4.1": (5, 1, 576, 144, 96),
}
_TAPS = "1.1", "3.1", "4.1"


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, kernel: int, stride: int, hidden: int, gate: int, outputs: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(inputs, hidden, 1) if hidden > inputs else None
        self.depthwise = nn.Conv2d(hidden, hidden, kernel, stride, kernel // 2, groups=hidden)
        self.gate = nn.Sequential(nn.Conv2d(hidden, gate, 1), nn.ReLU(), nn.Conv2d(gate, hidden, 1)) if gate else None
        self.project = nn.Conv2d(hidden, outputs, 1)
        self._activate, self._adds = hardswish if kernel == 5 else relu, stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self._activate(self.depthwise(self._activate(self.expand(x)) if self.expand else x))
        y = self.project(y * hardsigmoid(self.gate(y.mean((2, 3), keepdim=True))) if self.gate else y)
        return x + y if self._adds else y


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, widths = nn.Conv2d(3, 16, 3, 2, 1), [16, *(block[-1] for block in _BLOCKS.values())]
        self.blocks = nn.ModuleList(map(lambda a, b: _InvertedResidual(a, *b), widths, _BLOCKS.values()))

    def forward(self, rgb: Tensor) -> list[Tensor]:
        x, features = hardswish(self.stem(rgb)), {}
        for name, block in zip(_BLOCKS, self.blocks, strict=True):
            features[name] = x = block(x)
        return [features[name] for name in _TAPS]

    def load_pretrained(self) -> None:
        """Batch normalisation is folded into the convolutions."""
        theirs, ours = load_file(hf_hub_download(PRETRAINED, "model.safetensors")), {}
        layers = [("stem", "conv_stem", "bn1")]
        for at, name in enumerate(_BLOCKS):
            parts = (
                {"expand": "pw", "depthwise": "dw", "project": "pwl"} if at else {"depthwise": "dw", "project": "pw"}
            )
            for number, (part, conv) in enumerate(parts.items(), 1):
                layers.append((f"blocks.{at}.{part}", f"blocks.{name}.conv_{conv}", f"blocks.{name}.bn{number}"))
            for part, conv in (("0", "reduce"), ("2", "expand")) if _BLOCKS[name][3] else ():
                for kind in ("weight", "bias"):
                    ours[f"blocks.{at}.gate.{part}.{kind}"] = theirs[f"blocks.{name}.se.conv_{conv}.{kind}"]
        for layer, conv, norm in layers:
            gain = theirs[f"{norm}.weight"] * torch.rsqrt(theirs[f"{norm}.running_var"] + 1e-5)
            ours[f"{layer}.weight"] = theirs[f"{conv}.weight"] * gain[:, None, None, None]
            ours[f"{layer}.bias"] = theirs[f"{norm}.bias"] - gain * theirs[f"{norm}.running_mean"]
        self.load_state_dict(ours)
