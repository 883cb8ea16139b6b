"""D3VO's self-supervised loss, and the simulator's labels where a sample has them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

_BESIDE_LABELS, _DEPTH_WEIGHT = 0.15, 0.5


class UncertaintyLoss(nn.Module):
    """D3VO minimises r / sigma + log sigma, and its sigma also fires on edges, where warping is never exact.

    Here the part of sigma that contrast alone explains has scales of its own, so the network is left
    to predict only the view dependence that adds to it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.tensor([0.008, 0.02, 0.03, 0.4]).log())

    def forward(self, logits: Tensor, batch: dict[str, Tensor]) -> Tensor:
        view_logit, depth_logit = logits.float().unbind(1)
        noise, warp_error, sheen, sliding = self.log_scales.exp()
        contrast = batch["contrast"]
        sigma = noise + warp_error * contrast + view_logit.sigmoid() * (sheen + sliding * contrast)
        residual, share, fault = batch["residual"], batch["specular_share"], batch["depth_fault"]
        emphasis = 0.25 + contrast  # features sit where there is contrast
        weight = torch.where(share.isfinite(), _BESIDE_LABELS, 1.0)
        photometric = _known_mean(weight * (residual.nan_to_num() / sigma + sigma.log()), residual, emphasis)
        view = _known_mean(_cross_entropy(view_logit, share), share, emphasis)
        depth = _known_mean(_cross_entropy(depth_logit, fault), fault, emphasis)
        return photometric + view + _DEPTH_WEIGHT * depth


def _cross_entropy(logit: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, target.nan_to_num().clamp(0, 1), reduction="none")


def _known_mean(loss: Tensor, target: Tensor, emphasis: Tensor) -> Tensor:
    weight = emphasis * target.isfinite()
    return (loss * weight).sum() / weight.sum().clamp(min=1)
