"""Between normals and depth. One sparse solve takes detail from the first, and the overall shape from the second."""

import cv2
import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import distance_transform_edt
from scipy.sparse.linalg import LinearOperator, cg

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.photometric.lambert import unit

_FLIP = np.array([1, -1, -1])  # between our axes and the optical frame
_REACH_PX = 30.0  # over which the normals count for more than the sensor
_STEP_PX, _ROUNDS, _GHOST = 1.0, 4, 1.12


def heights_px(normals: Array, mask: Array) -> Array:
    """Towards the camera, which is taken to be far away."""
    slopes = np.array([normals[..., 1], -normals[..., 0]])
    return _solve(normals[..., 2], slopes, mask, np.zeros(mask.shape), mask * 1e-6, np.zeros(mask.shape), rounds=2)


def fused_depth_m(normals: Array, mask: Array, depth_m: Array, camera: Camera) -> Array:
    """After Nehab et al. 2005, in the logarithm of depth. Robust weights reject readings that glare has spoilt."""
    optical, read = normals * _FLIP, sound_readings(depth_m * mask)
    facing = -(optical * camera.pixel_rays()).sum(2)
    slopes = np.array([optical[..., 1] * camera.fx / camera.fy, optical[..., 0]])
    logs_px = camera.fx * np.log(np.where(read, depth_m, 1))
    start = cv2.medianBlur(filled(logs_px, read).astype(np.float32), 5).astype(float)
    start = np.where(read, start, cv2.GaussianBlur(start, (0, 0), 4))
    fused = np.exp(_solve(facing, slopes, mask, logs_px, read / _REACH_PX**2, start, _ROUNDS) / camera.fx)
    return np.where(mask, fused, depth_m).astype(np.float32)


def sound_readings(depth_m: Array) -> Array:
    """A reflection always reads too deep, so small patches that lie well behind what is around them go."""
    window = np.ones((max(depth_m.shape) // 8 * 2 + 1,) * 2, np.uint8)
    front_m = cv2.morphologyEx(np.where(depth_m > 0, depth_m, np.inf).astype(np.float32), cv2.MORPH_OPEN, window)
    return (depth_m > 0) & (depth_m / _GHOST < front_m)


def normals_of_depth(depth_m: Array, camera: Camera, blur_px: float) -> Array:
    """Zero where there is no reading."""
    read = sound_readings(depth_m)
    logs = cv2.GaussianBlur(filled(np.log(np.where(read, depth_m, 1)), read), (0, 0), blur_px)
    down, across = np.gradient(logs) * np.reshape([camera.fy, camera.fx], (2, 1, 1))
    x, y, _ = camera.pixel_rays().transpose(2, 0, 1)
    inner = cv2.erode(read.view(np.uint8), np.ones((5, 5), np.uint8))
    return unit(np.dstack([across, -down, 1 + x * across + y * down])) * inner[..., None]


def normals_of_heights(heights: Array) -> Array:
    down, across = np.gradient(heights)
    return unit(np.dstack([-across, down, np.ones_like(heights)]))


def inflated_px(mask: Array) -> Array:
    """The outline, blown up so that a disc becomes a hemisphere."""
    pinned, load = ~np.pad(mask, 1), np.pad(mask, 1) * 4.0
    edges = [np.ones((pinned.shape[0] - 1, pinned.shape[1])), np.ones((pinned.shape[0], pinned.shape[1] - 1))]
    squares = _descend(edges, pinned * 4.0, load, np.zeros(pinned.shape))
    return np.sqrt(np.maximum(squares[1:-1, 1:-1], 0)) * mask


def filled(values: Array, known: Array) -> Array:
    """Each unknown pixel takes the nearest known one's value."""
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def _solve(
    facing: Array, slopes: Array, mask: Array, wanted: Array, prior_weight: Array, start: Array, rounds: int
) -> Array:
    """`facing` times each step down and across should be `slopes`. A jump in depth breaks a link."""
    edge_weights = [_mean(mask.astype(float), axis) == 1 for axis in (0, 1)]
    factors = [np.maximum(_mean(facing, axis), 0.05) for axis in (0, 1)]
    steps = [_mean(slopes[axis], axis) / factors[axis] for axis in (0, 1)]
    solution = start
    for number in range(rounds):
        misfits = [factors[axis] * (np.diff(solution, axis=axis) - steps[axis]) for axis in (0, 1)]
        # At first the start is as noisy as the sensor, and only its large jumps mean anything.
        tolerance = _STEP_PX * 0.3 if number else _STEP_PX + 8 * np.median(np.abs(misfits[0][edge_weights[0]]))
        edges = [edge_weights[axis] * factors[axis] ** 2 / (1 + (misfits[axis] / tolerance) ** 2) for axis in (0, 1)]
        errors = np.abs(wanted - solution)
        trust = 1 / (1 + (errors / (4 * np.median(errors[prior_weight > 0]) + 1)) ** 4)
        load = prior_weight * trust * wanted + _gathered([edges[axis] * steps[axis] for axis in (0, 1)])
        solution = _descend(edges, prior_weight * trust + 1e-9, load + 1e-9 * solution, solution)
    return solution


def _mean(values: Array, axis: int) -> Array:
    return (values[:-1] + values[1:]) / 2 if axis == 0 else (values[:, :-1] + values[:, 1:]) / 2


def _gathered(flows: list[Array]) -> Array:
    return -np.diff(flows[0], axis=0, prepend=0, append=0) - np.diff(flows[1], axis=1, prepend=0, append=0)


def _descend(edges: list[Array], prior_weight: Array, load: Array, start: Array) -> Array:
    """Conjugate gradients. The cosine transform solves the case of even weights at once, and so guides them."""
    shape, size = prior_weight.shape, (prior_weight.size,) * 2
    waves = [2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in shape]
    gains = 1 / (0.5 * np.add.outer(*waves) + np.clip(np.median(prior_weight), 1e-4, 0.1))

    def apply(flat: Array) -> Array:
        values = flat.reshape(shape)
        return (
            _gathered([edges[axis] * np.diff(values, axis=axis) for axis in (0, 1)]) + prior_weight * values
        ).ravel()

    def guide(flat: Array) -> Array:
        return idctn(gains * dctn(flat.reshape(shape), norm="ortho"), norm="ortho").ravel()

    residual = load.ravel() - apply(start)
    step = cg(
        LinearOperator(size, apply, dtype=float),
        residual,
        rtol=1e-4,
        maxiter=150,
        M=LinearOperator(size, guide, dtype=float),
    )[0]
    return start + step.reshape(shape)
