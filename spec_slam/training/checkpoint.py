"""Lets a training that was stopped go on."""

from collections.abc import Sequence
from pathlib import Path

import torch


class Checkpoint:
    def __init__(
        self, path: Path, parts: Sequence[torch.nn.Module | torch.optim.Optimizer], device: torch.device
    ) -> None:
        """Loads the parts, if the file is there."""
        self._path, self._parts, self.done = path, parts, 0
        if path.exists():
            self.done, states = torch.load(path, map_location=device, weights_only=True)
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)

    def save(self, done: int) -> None:
        torch.save((done, [part.state_dict() for part in self._parts]), self._path.with_suffix(".partial"))
        self._path.with_suffix(".partial").replace(self._path)
