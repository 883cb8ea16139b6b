"""Shows progress while kernels are compiled, which happens once after an installation."""

import sys
from typing import Any

from numba.core import event
from tqdm import tqdm


class _Progress(event.Listener):
    def __init__(self) -> None:
        self._depth, self._count = 0, 0

    def on_start(self, _: Any) -> None:
        self._depth += 1

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._count += 1
            if self._count % 10 == 1:
                tqdm.write(f"spec-slam: compiling for this machine, only this once; kernel {self._count}", sys.stderr)


def show_compiling() -> None:
    event.register("numba:compile", _Progress())
