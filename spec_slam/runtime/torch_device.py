"""Where and how torch computes. Only training and the object detector import this."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def normalised(rgb: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A batch of one, as networks that began on ImageNet take it."""
    return torch.from_numpy((rgb[None] / np.float32(255) - _MEAN) / _DEVIATION).permute(0, 3, 1, 2).to(device)


def quick_arithmetic(device: torch.device) -> torch.autocast:
    """In bfloat16, on a CPU that has it."""
    is_native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)
