"""The training loop, which resumes from its checkpoint."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from spec_slam.geometry.poses import Array
from spec_slam.runtime.torch_device import best_device, quick_arithmetic
from spec_slam.training.checkpoint import Checkpoint
from spec_slam.training.uncertainty.batches import draw_batch
from spec_slam.training.uncertainty.loss import UncertaintyLoss
from spec_slam.training.uncertainty.model import UncertaintyNet, save_onnx
from spec_slam.training.uncertainty.samples import SAMPLE

WEIGHTS_NAME = "uncertainty.onnx"
_CHECKPOINT_STEPS, _WARM_UP_STEPS = 500, 100
_PRETRAINED_RATE = 0.15


def stored(samples: Iterable[Array], count: int, path: Path) -> Array:
    """Up to `count` samples, kept on disk so that memory stays small and a restart finds them."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            for sample in tqdm(islice(samples, count), f"{path.stem} samples", count):
                file.write(sample.tobytes())
        if not partial.stat().st_size:
            partial.unlink()
            return np.zeros(0, SAMPLE)
        partial.rename(path)
    return np.memmap(path, SAMPLE, "r")


def fit(network: UncertaintyNet, sample_sets: Sequence[Array], steps: int, rate: float, seed: int, out: Path) -> Path:
    device = best_device()
    criterion = UncertaintyLoss()
    trained = nn.ModuleList([network, criterion]).to(device)
    # Muon gets further than Adam in the few steps that a CPU affords, but takes only matrices.
    kernels = [conv.weight for conv in (*network.down[1:], *network.encode, *network.context, *network.decode)]
    matrices = [nn.Parameter(kernel.data.flatten(1)) for kernel in kernels]
    pretrained = list(network.encoder.parameters())
    others = [each for each in trained.parameters() if all(each is not other for other in (*kernels, *pretrained))]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.0, fused=True),
        torch.optim.AdamW(pretrained, weight_decay=0.0, fused=True),
    ]
    checkpoint = Checkpoint(out / "checkpoint.pt", [trained, *optimisers], device)

    losses = []
    for step in (bar := tqdm(range(checkpoint.done, steps), "training", steps, initial=checkpoint.done, mininterval=1)):
        batch = draw_batch(sample_sets, np.random.default_rng([seed, step]), device)
        with quick_arithmetic(device):
            logits = network(batch["image"])
        loss = criterion(logits, batch)
        trained.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = None if kernel.grad is None else kernel.grad.flatten(1)
        for optimiser, share in zip(optimisers, (1, 1, _PRETRAINED_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = (
                share * rate * min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
            )
            optimiser.step()
        losses.append(loss.item())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            checkpoint.save(step + 1)
            save_onnx(network, out / WEIGHTS_NAME)
            bar.set_postfix(loss=np.mean(losses[-_CHECKPOINT_STEPS:]))
    return out / WEIGHTS_NAME
