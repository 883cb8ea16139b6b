"""A category's DeepSDF decoder, with its usual size. Torch trains it; it is so small that NumPy runs it faster.

Shapes are learnt in their own bounding box, stretched to run from -1 to 1 along each axis, with z up. So a few
meshes cover all proportions, and size is fitted apart from shape.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from spec_slam.errors import ConfigError
from spec_slam.geometry.poses import Array

SHIPPED = Path(__file__).with_name("priors")
REACH = 1.15
"""How far from the centre, along each axis, the decoder has been trained."""
WAVES = np.kron(np.pi * np.array([0.5, 1, 2, 3.5]), np.eye(3)).astype(np.float32)
"""The decoder is given a point, its sines and cosines at these frequencies, and the code."""


@dataclass(frozen=True)
class Prior:
    entry: Array
    """From the inputs to the first layer. The last row is the bias, here and below."""
    hidden: Array
    exit: Array
    typical_codes: Array
    """Where fits start. The first is zero, the mean; codes are scaled to unit variance."""
    log_size_m: Array
    log_size_covariance: Array
    symmetry: int
    """It looks the same so many times in a turn; 0 is round."""
    code_sigma: float = 1.0
    """How far a code may stray from a typical one. It is not stored."""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as archive:
                parts = {part.name: archive[part.name].astype(np.float32) for part in fields(cls)[:-1]}
            prior = cls(symmetry=int(parts.pop("symmetry")), **parts)
            prior.distances(np.zeros((1, 3)), prior.typical_codes[0])
        except (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile):
            raise ConfigError(f"{path} is not a prior from `spec-slam train shapes`") from None
        return prior

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: np.float16(value) for name, value in vars(self).items() if name != "code_sigma"}
        np.savez_compressed(path, **arrays)

    def distances(self, points: Array, code: Array) -> Array:
        return self._decode(points, code)[0]

    def linearised(self, points: Array, code: Array) -> tuple[Array, Array, Array]:
        """Distances, and their gradients by the point and by the code."""
        distances, inputs, layers, beyond = self._decode(points, code)
        gradient = self.exit[:-1]
        for weights, layer in zip(self.hidden[::-1], layers[:0:-1], strict=True):
            gradient = (gradient * (layer > 0)) @ weights[:-1].T
        gradient = (gradient * (layers[0] > 0)) @ self.entry[:-1].T
        by_point, by_sine, by_cosine, by_code = np.hsplit(gradient, 3 + WAVES.shape[1] * np.arange(3))
        sines, cosines = np.hsplit(inputs[:, 3:], 2)
        by_point = by_point + (by_sine * cosines - by_cosine * sines) @ WAVES.T
        outward = beyond / (np.linalg.norm(beyond, axis=1, keepdims=True) + 1e-9)
        return distances, np.where(beyond == 0, by_point, outward), by_code

    def _decode(self, points: Array, code: Array) -> tuple[Array, Array, list[Array], Array]:
        within = np.clip(points, -REACH, REACH)
        beyond, within = points - within, within.astype(np.float32)
        inputs = np.hstack([within, np.sin(within @ WAVES), np.cos(within @ WAVES)])
        by_point, by_code, bias = self.entry[: inputs.shape[1]], self.entry[inputs.shape[1] : -1], self.entry[-1]
        layers = [_rectified(inputs @ by_point, code.astype(np.float32) @ by_code + bias)]
        for weights in self.hidden:
            layers.append(_rectified(layers[-1] @ weights[:-1], weights[-1]))
        return layers[-1] @ self.exit[:-1] + self.exit[-1] + np.linalg.norm(beyond, axis=1), inputs, layers, beyond


def load_priors(folder: str) -> dict[str, Prior]:
    """By category: the shipped ones, and those in `folder`, which take precedence."""
    own = sorted(Path(folder).expanduser().glob("*.npz")) if folder else []
    if folder and not own:
        raise ConfigError(f"objects.priors is {folder}; expected a folder of .npz files from `spec-slam train shapes`")
    return {path.stem: Prior.load(path) for path in (*sorted(SHIPPED.glob("*.npz")), *own)}


def _rectified(sums: Array, bias: Array) -> Array:
    sums += bias
    return np.maximum(sums, 0, out=sums)
