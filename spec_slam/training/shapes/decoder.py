"""DeepSDF's auto-decoder: the network and a code for each shape are trained together."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.prior import WAVES
from spec_slam.runtime.torch_device import best_device, quick_arithmetic
from spec_slam.training.checkpoint import Checkpoint

CODE, _WIDTH, _HIDDEN = 16, 160, 4
_SHAPES, _POINTS = 48, 128  # in a batch
_CLAMP, _CODE_NOISE, _CODE_WEIGHT = 0.3, 0.2, 6e-4
_EIKONAL_POINTS, _EIKONAL_WEIGHT = 6, 0.01
_RATE, _CODE_RATE, _CHECKPOINT_STEPS = 6e-3, 2e-2, 1000


class Decoder(nn.Module):
    def __init__(self, shapes: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(0.01 * torch.randn(shapes, CODE))
        self.entry, self.exit = nn.Linear(3 + 2 * WAVES.shape[1] + CODE, _WIDTH), nn.Linear(_WIDTH, 1)
        self.hidden = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(_HIDDEN))

    def forward(self, points: Tensor, codes: Tensor) -> Tensor:
        phases = points @ points.new_tensor(WAVES)
        layer = self.entry(torch.cat([points, phases.sin(), phases.cos(), codes], -1)).relu()
        for linear in self.hidden:
            layer = linear(layer).relu()
        return self.exit(layer)[..., 0]

    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """Entry, hidden layers, exit and codes, as a `Prior` holds them: with codes of zero mean and unit variance."""
        entry, exit_, *hidden = (
            torch.vstack([linear.get_parameter("weight").T, linear.get_parameter("bias")]).numpy(force=True)
            for linear in (self.entry, self.exit, *self.hidden)
        )
        codes = self.codes.numpy(force=True)
        mean, by_code = codes.mean(0), entry[-1 - CODE : -1]
        root = np.linalg.cholesky((codes - mean).T @ (codes - mean) / len(codes) + _CODE_NOISE**2 * np.eye(CODE))
        entry = np.vstack([entry[: -1 - CODE], root.T @ by_code, entry[-1] + mean @ by_code])
        return entry, np.array(hidden), exit_[:, 0], np.linalg.solve(root, (codes - mean).T).T


def train(samples: Array, steps: int, seed: int, checkpoint: Path) -> Decoder:
    """`samples` is shapes x points x 4. Noise on the codes keeps the space between shapes smooth, for fitting."""
    device = best_device()
    torch.manual_seed(seed)
    decoder, data = Decoder(len(samples)).to(device), torch.from_numpy(samples).to(device)
    matrices = [linear.get_parameter("weight") for linear in decoder.hidden]
    others = [each for each in decoder.parameters() if all(each is not taken for taken in (*matrices, decoder.codes))]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others),
        torch.optim.Adam([decoder.codes]),
    ]
    progress = Checkpoint(checkpoint, [decoder, *optimisers], device)
    for step in (bar := tqdm(range(progress.done, steps), "training", steps, initial=progress.done, mininterval=1)):
        torch.manual_seed(seed * steps + step)
        shapes = torch.randint(len(data), (_SHAPES,), device=device)
        batch = data[shapes[:, None], torch.randint(data.shape[1], (_SHAPES, _POINTS), device=device)]
        codes, wanted = decoder.codes[shapes], batch[..., 3]
        noisy = (codes + _CODE_NOISE * torch.randn_like(codes))[:, None].expand(-1, _POINTS, -1)
        with quick_arithmetic(device):
            found = decoder(batch[..., :3], noisy)
        # Beyond the clamp an error still counts a little, so that a fit that starts far off is drawn in.
        misfit = ((found.float() - wanted).abs() * torch.where(wanted.abs() < _CLAMP, 1.0, 0.3)).mean()
        # A true distance has unit slope. That also holds between the learnt shapes, where no sample says so.
        probes, between = (
            batch[:, :_EIKONAL_POINTS, :3].clone().requires_grad_(),
            (0.7 * noisy + 0.3 * noisy.roll(1, 0)).detach(),
        )
        (slopes,) = torch.autograd.grad(decoder(probes, between[:, :_EIKONAL_POINTS]).sum(), probes, create_graph=True)
        eikonal = (slopes.norm(dim=-1) - 1).square().mean()
        decoder.zero_grad()
        (misfit + _EIKONAL_WEIGHT * eikonal + _CODE_WEIGHT * codes.square().sum(1).mean() / 2).backward()
        for optimiser, rate in zip(optimisers, (_RATE, _RATE, _CODE_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1 - step / steps)
            optimiser.step()
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            progress.save(step + 1)
            bar.set_postfix(misfit=misfit.item())
    return decoder
