"""Runs the uncertainty network through ONNX Runtime, on one core."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from spec_slam.errors import ConfigError
from spec_slam.geometry.camera import Camera, resized_pinhole
from spec_slam.geometry.poses import Array
from spec_slam.uncertainty.inputs import CHANNELS, as_tensor, input_size, shrink
from spec_slam.uncertainty.motion import View, mismatch

SHIPPED_WEIGHTS = Path(__file__).with_name("uncertainty.onnx")


@dataclass(frozen=True)
class Mask:
    layers: Array
    """h x w x 2, coarser than the image: view dependence and the chance of a depth fault, each from 0 to 1."""
    width: int
    height: int
    view: View | None = None
    """What the network saw, if there was depth."""
    age: int = 0
    """How often it has been carried on to another view."""

    @classmethod
    def all_clear(cls, width: int, height: int) -> "Mask":
        return cls(np.zeros((1, 1, 2), np.float32), width, height)

    def at(self, pixels: Array) -> tuple[Array, Array]:
        rows, columns, _ = self.layers.shape
        column = np.clip((pixels[:, 0] + 0.5) * (columns / self.width), 0, columns - 1).astype(int)
        row = np.clip((pixels[:, 1] + 0.5) * (rows / self.height), 0, rows - 1).astype(int)
        return self.layers[row, column, 0], self.layers[row, column, 1]

    def carried(self, camera: Camera, T_earlier_camera: Array, depth: float) -> "Mask":
        """To a view nearby, as if all lay at that depth."""
        rows, columns, _ = self.layers.shape
        fx, fy, cx, cy = resized_pinhole(tuple(camera.parameters[:4]), (self.width, self.height), (columns, rows))
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        plane = T_earlier_camera[:3, :3] + np.outer(T_earlier_camera[:3, 3], [0, 0, 1 / depth])
        flags, homography = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, matrix @ plane @ np.linalg.inv(matrix)
        layers = cv2.warpPerspective(self.layers, homography, (columns, rows), None, flags, cv2.BORDER_REPLICATE)
        return Mask(layers, self.width, self.height, age=self.age + 1)

    def image(self, size: tuple[int, ...] | None = None) -> Array:
        """View dependence in 8 bits, by default at the image's size; 255 is least trusted."""
        return cv2.resize((255 * self.layers[..., 0] + 0.5).astype(np.uint8), size or (self.width, self.height))


class Earlier(NamedTuple):
    """A keyframe that the same camera took."""

    view: View
    camera: Camera
    T_earlier_camera: Array


class UncertaintyNetwork:
    def __init__(self, weights: str | Path = "") -> None:
        self.path = path = Path(weights).expanduser() if weights else SHIPPED_WEIGHTS
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._channels = self._session.get_inputs()[0].shape[1]  # weights from 0.2.0 take no motion
            self._session.run(["logits"], {"image": np.zeros((1, CHANNELS, 16, 16), np.float32)[:, : self._channels]})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = "is not a network from `spec-slam train uncertainty`" if path.exists() else "does not exist"
            raise ConfigError(f"mask.weights: {path} {cause}") from error

    def predict(self, image: Array, depth_m: Array | None = None, earlier: Earlier | None = None) -> Mask:
        """`image` is RGB or grey."""
        (height, width), motion = image.shape[:2], None
        rgb, small_m = shrink(image, depth_m, input_size(width, height))
        view = None if depth_m is None else View.halved(rgb, small_m)
        if view and earlier and earlier.view.grey.shape == view.grey.shape:
            motion = mismatch(view, *earlier)
        logits = self._session.run(None, {"image": as_tensor(rgb, small_m, motion)[None, : self._channels]})[0][0]
        return Mask(0.5 + 0.5 * np.tanh(0.5 * logits).transpose(1, 2, 0), width, height, view)
