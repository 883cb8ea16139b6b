"""Trains the network that corrects photometric normals. It sees only made-up points, and never an image."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from spec_slam.photometric.lambert import scaled_normals, unit
from spec_slam.photometric.refiner import FEATURES, WEIGHTS, features
from spec_slam.runtime.torch_device import best_device, quick_arithmetic
from spec_slam.training.checkpoint import Checkpoint
from spec_slam.training.normals.lit_points import lit_points

_WIDTH, _CONTEXT, _ROUNDS = 48, 128, 3
_READINGS, _LAMPS, _RATE, _CHECKPOINT_STEPS = 8192, (6, 12, 24, 48, 48, 72, 96, 96), 5e-3, 2000


class Refiner(nn.Module):
    """Each round updates every reading's features from the pooled features of the last round."""

    def __init__(self) -> None:
        super().__init__()
        self.entry, self.exit = nn.Linear(FEATURES, _WIDTH), nn.Linear(_CONTEXT, 3)
        self.each = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH, bias=False) for _ in range(_ROUNDS))
        self.tell = nn.ModuleList(nn.Linear(_CONTEXT, _WIDTH) for _ in range(_ROUNDS))
        self.pool = nn.ModuleList(
            nn.Sequential(nn.Linear(_WIDTH + _CONTEXT, _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _CONTEXT))
            for _ in range(_ROUNDS + 1)
        )

    def forward(self, readings: Tensor) -> Tensor:
        each = self.entry(readings).relu()
        context = self.pool[-1](nn.functional.pad(each.mean(1), (0, _CONTEXT)))
        for linear, tell, pool in zip(self.each, self.tell, self.pool, strict=False):
            each = (linear(each) + tell(context)[:, None]).relu()
            context = context + pool(torch.cat([each.mean(1), context], 1))
        guess = torch.stack([readings[:, 0, 3], 0 * readings[:, 0, 3], readings[:, 0, 4]], 1)
        return guess + 0.2 * self.exit(context).float()


def train(steps: int, seed: int, out: Path) -> Path:
    torch.manual_seed(seed)
    device = best_device()
    network = Refiner().to(device)
    matrices = [each for each in network.parameters() if each.ndim == 2 and min(each.shape) > FEATURES]
    others = [each for each in network.parameters() if all(each is not matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.01, adjust_lr_fn="match_rms_adamw", ns_steps=3),
        torch.optim.Adam(others),
    ]
    checkpoint, errors = Checkpoint(out / "checkpoint.pt", [network, *optimisers], device), []
    for step in (bar := tqdm(range(checkpoint.done, steps), "training", steps, initial=checkpoint.done, mininterval=5)):
        inputs, wanted = (torch.from_numpy(each).to(device) for each in _batch(np.random.default_rng([seed, step])))
        with quick_arithmetic(device):
            found = network(inputs)
        loss = (nn.functional.normalize(found) - wanted).norm(dim=1).mean()
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 200, 1 - step / steps)
            optimiser.step()
        errors.append(loss.item())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            checkpoint.save(step + 1)
            bar.set_postfix(degrees=np.degrees(np.mean(errors[-_CHECKPOINT_STEPS:])))
            sizes = {"readings": {0: "pixels", 1: "lights"}}
            torch.onnx.export(
                network, (inputs,), out / WEIGHTS.name, input_names=["readings"], dynamic_axes=sizes, dynamo=False
            )
    return out / WEIGHTS.name


def _batch(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Half start from the robust fit, and half from near the truth, so that a second pass helps."""
    lamps = int(rng.choice(_LAMPS))
    values, lights, normals = lit_points(min(_READINGS // lamps, 256), lamps, rng)
    guesses, half = normals + rng.uniform(0, 0.2, (len(normals), 1)) * rng.normal(size=normals.shape), len(normals) // 2
    guesses[:half] = scaled_normals(values[:half], lights[:half])
    inputs, axes = features(values, lights, unit(guesses))
    return inputs, (normals[:, None] @ axes)[:, 0]
