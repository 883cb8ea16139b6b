"""A small network that corrects a pixel's normal from all its readings, in any number and order."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import VIEW, unit

WEIGHTS = Path(__file__).with_name("refiner.onnx")
FEATURES = 12
_READINGS = 20_000  # at a time


def features(values: Array, lights: Array, normals: Array) -> tuple[Array, Array]:
    """Pixels x lights x features, and the axes that they are in: turned about the view until the normal has no y."""
    across = unit(normals * [1, 1, 0] + [1e-6, 0, 0]).astype(np.float32)
    axes = np.stack([across, np.cross(VIEW, across), np.broadcast_to(VIEW, across.shape)], axis=2)
    lights, normals = lights @ axes, (normals[:, None].astype(np.float32) @ axes)
    incidence = (lights @ normals.transpose(0, 2, 1))[..., 0]
    halfway = (incidence + normals[..., 2]) / np.sqrt(2 + 2 * lights[..., 2])
    values = values / (np.quantile(values, 0.7, axis=1, keepdims=True) + 1e-9)
    lit = np.maximum(incidence, 0)
    excess = values - lit / (np.quantile(lit, 0.7, axis=1, keepdims=True) + 0.05)
    made = np.empty((*values.shape, FEATURES), np.float32)
    made[..., :2], made[..., 2], made[..., 3:5] = 2 * lights[..., :2], 3 * lights[..., 2] - 2, normals[..., ::2]
    made[..., 5], made[..., 6] = incidence, 2 * np.sqrt(np.abs(1 - halfway)) - 1
    made[..., 7], made[..., 8] = np.log(values + 0.05), np.minimum(values, 2) - 1
    made[..., 9], made[..., 10] = np.tanh(2 * excess), np.tanh(12 * excess)
    made[..., 11] = np.log((values + 0.03) / (lit + 0.05))
    return made, axes


def refined(values: Array, lights: Array, normals: Array) -> Array:
    result, step = np.empty_like(normals), max(_READINGS // len(lights), 1)
    for start in range(0, len(values), step):
        inputs, axes = features(values[start : start + step], lights.astype(np.float32), normals[start : start + step])
        result[start : start + step] = (axes @ _session().run(None, {"readings": inputs})[0][..., None])[..., 0]
    return unit(result)


@cache
def _session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(WEIGHTS, options, ["CPUExecutionProvider"])
