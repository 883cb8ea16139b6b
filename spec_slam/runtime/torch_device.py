"""Where and how torch computes. Only training and the object detector import this."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def quick_arithmetic(device: torch.device) -> torch.autocast:
    """In bfloat16, on a CPU that has it."""
    is_native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)
