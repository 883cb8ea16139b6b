"""Runs the uncertainty network through ONNX Runtime, on one core."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from spec_slam.errors import ConfigError
from spec_slam.geometry.poses import Array
from spec_slam.uncertainty.inputs import CHANNELS, as_tensor, input_size, shrink

SHIPPED_WEIGHTS = Path(__file__).with_name("uncertainty.onnx")
_FAINT_GLARE = 32  # grey levels


@dataclass(frozen=True)
class Mask:
    layers: Array
    """h x w x 2, coarser than the image: view dependence and the chance of a depth fault, each from 0 to 1."""
    width: int
    height: int

    @classmethod
    def all_clear(cls, width: int, height: int) -> "Mask":
        return cls(np.zeros((1, 1, 2), np.float32), width, height)

    def at(self, pixels: Array) -> tuple[Array, Array]:
        rows, columns, _ = self.layers.shape
        column = np.clip((pixels[:, 0] + 0.5) * (columns / self.width), 0, columns - 1).astype(int)
        row = np.clip((pixels[:, 1] + 0.5) * (rows / self.height), 0, rows - 1).astype(int)
        return self.layers[row, column, 0], self.layers[row, column, 1]

    def image(self, size: tuple[int, ...] | None = None) -> Array:
        """View dependence in 8 bits, by default at the image's size; 255 is least trusted."""
        return cv2.resize((255 * self.layers[..., 0] + 0.5).astype(np.uint8), size or (self.width, self.height))


class UncertaintyNetwork:
    def __init__(self, weights: str | Path = "") -> None:
        self.path = path = Path(weights).expanduser() if weights else SHIPPED_WEIGHTS
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._session.run(["logits"], {"image": np.zeros((1, CHANNELS, 16, 16), np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = "is not a network from `spec-slam train uncertainty`" if path.exists() else "does not exist"
            raise ConfigError(f"mask.weights: {path} {cause}") from error

    def predict(self, image: Array, depth_m: Array | None = None) -> Mask:
        """`image` is RGB or grey."""
        height, width = image.shape[:2]
        rgb, depth_m = shrink(image, depth_m, input_size(width, height))
        logits = self._session.run(None, {"image": as_tensor(rgb, depth_m)[None]})[0][0]
        layers = 0.5 + 0.5 * np.tanh(0.5 * logits).transpose(1, 2, 0)
        layers[..., 0] *= _room_for_glare(cv2.resize(rgb, layers.shape[1::-1], interpolation=cv2.INTER_AREA))
        return Mask(layers, width, height)


def _room_for_glare(rgb: Array) -> Array:
    """From 0 to 1. Glare has the lamp's colour and lifts every channel, so the darkest one bounds it."""
    white = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]).astype(np.float32)
    return white**2 / (white**2 + _FAINT_GLARE**2)
