"""Woodham's photometric stereo, made robust: shadows and highlights are outliers.

Here and throughout, axes are DiLiGenT's: x to the right, y up and z towards the camera.
"""

import numpy as np

from spec_slam.geometry.poses import Array

VIEW = np.array([0, 0, 1], np.float32)
_ROUNDS = 6


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def weighted_fit(values: Array, bases: Array, weights: Array) -> Array:
    """For each row of `values`, the least-squares mix of the columns of `bases`, which all rows share or not."""
    size = bases.shape[-1]
    if bases.ndim == 2:
        normal = (weights @ (bases[:, :, None] * bases[:, None]).reshape(len(bases), -1)).reshape(-1, size, size)
        right = (weights * values) @ bases
    else:
        weighted = bases.transpose(0, 2, 1) * weights[:, None]
        normal, right = weighted @ bases, (weighted @ values[..., None])[..., 0]
    ridge = 1e-6 * np.trace(normal, axis1=1, axis2=2)[:, None, None] + 1e-12
    return np.linalg.solve(normal + ridge * np.eye(size, dtype=np.float32), right[..., None])[..., 0]


def reliability(values: Array, predicted: Array) -> Array:
    """Cauchy weights, and next to none where the surface faces away from the light."""
    spread = 0.06 * np.abs(predicted).mean(1, keepdims=True) + 1e-9
    is_lit = (predicted > 0) & (values > 0.1 * predicted)
    return (1e-4 + is_lit / (1 + ((values - predicted) / spread) ** 2)).astype(np.float32)


def scaled_normals(values: Array, lights: Array) -> Array:
    """Albedo times normal. `values` is pixels x lights; each pixel may have lights of its own."""
    low, high = np.quantile(values, [0.2, 0.75], axis=1, keepdims=True)
    weights = np.where((values >= low) & (values <= high) & (values > 0.05 * high), 1, 0.01).astype(np.float32)
    for _ in range(_ROUNDS):
        scaled = weighted_fit(values, lights, weights)
        weights = reliability(values, scaled @ lights.T if lights.ndim == 2 else (lights @ scaled[..., None])[..., 0])
    return scaled


def linear_alignment(vectors: Array, rough: Array) -> Array:
    """The matrix that takes them most nearly along the rough normals."""
    known = rough.any(1)
    vectors, rough = unit(vectors[known]), rough[known]
    matrix = np.linalg.lstsq(vectors, rough, rcond=None)[0]
    for _ in range(10):
        moved = vectors @ matrix
        errors = np.linalg.norm(unit(moved) - rough, axis=1)
        weights = 1 / np.sqrt(1 + (errors / (2 * np.median(errors) + 1e-9)) ** 2)[:, None]
        matrix = np.linalg.lstsq(
            vectors * weights, rough * np.linalg.norm(moved, axis=1, keepdims=True) * weights, rcond=None
        )[0]
        matrix /= np.linalg.norm(vectors @ matrix, axis=1).mean()
    return matrix
