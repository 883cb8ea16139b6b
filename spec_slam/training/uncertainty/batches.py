"""Random, augmented batches of stored samples."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from spec_slam.geometry.poses import Array
from spec_slam.uncertainty.inputs import as_tensor

TARGETS = ("residual", "contrast", "specular_share", "depth_fault")
_BATCH_SIZE = 8
_GREY_SHARE, _NO_DEPTH_SHARE, _MOTION_SHARE = 0.15, 0.3, 0.6
_DARK_SHARE, _FAINT_GLARE = 0.25, 28


def draw_batch(sample_sets: Sequence[Array], rng: np.random.Generator, device: torch.device) -> dict[str, Tensor]:
    """Each set gets an equal share of the batch, whatever its size."""
    chosen = [sample_sets[slot % len(sample_sets)] for slot in range(_BATCH_SIZE)]
    examples = [_augmented(samples[rng.integers(len(samples))], rng) for samples in chosen]
    batch = {name: torch.from_numpy(np.stack([example[name] for example in examples])) for name in examples[0]}
    batch["image"] = batch["image"].contiguous(memory_format=torch.channels_last)
    return {name: tensor.to(device, torch.float32) for name, tensor in batch.items()}


def _augmented(sample: Array, rng: np.random.Generator) -> dict[str, Array]:
    example = {name: sample[name] for name in TARGETS}
    is_simulated = np.isfinite(sample["depth_fault"]).any()  # real colours mean something: sky, leaves, skin
    mixing = np.eye(3)[rng.permutation(3) if is_simulated else slice(3)] * rng.uniform(0.94, 1.06, 3)
    saturation = 0.0 if rng.random() < _GREY_SHARE else rng.uniform(0.5, 1.3)
    rgb = cv2.transform(sample["rgb"], (saturation * np.eye(3) + (1 - saturation) / 3) @ mixing)
    black = rng.uniform(-12, 20) * rng.random() * min(1, rgb[::8, ::8].mean() / 80)
    rgb = cv2.addWeighted(rgb, rng.uniform(0.85, 1.15) - black / 255, rgb, 0, black)
    if not is_simulated and rng.random() < _DARK_SHARE:
        rgb = _in_a_spotlight(rgb, rng)
    # Glare has the lamp's colour and lifts every channel, so the darkest one bounds it.
    white = cv2.resize(rgb, None, None, 0.5, 0.5, cv2.INTER_AREA).min(2).astype(np.float32)
    example["specular_share"] = example["specular_share"] * white**2 / (white**2 + _FAINT_GLARE**2)
    depth_m = sample["depth_m"].astype(np.float32) * np.float32(rng.uniform(0.7, 1.3))
    if rng.random() < _NO_DEPTH_SHARE:
        depth_m[:] = 0
        example["depth_fault"] = np.full_like(example["depth_fault"], np.nan)
    sees_motion = depth_m.any() and rng.random() < _MOTION_SHARE
    if sees_motion:  # the residual would be given away
        example["residual"] = np.full_like(example["residual"], np.nan)
    example["image"] = as_tensor(rgb, depth_m, sample["mismatch"].astype(np.float32) if sees_motion else None)
    flip = rng.choice([-1, 1])
    return {name: array[..., ::flip] for name, array in example.items()}


def _in_a_spotlight(rgb: Array, rng: np.random.Generator) -> Array:
    """As a camera without gamma sees it in a dark room."""
    beam = cv2.resize(rng.uniform(-0.5, 1.5, (3, 4)), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    linear = cv2.LUT(rgb, (255 * np.linspace(0, 1, 256) ** rng.uniform(1, 2.2)).astype(np.float32))
    return (
        (linear * (rng.uniform(0.3, 1) * beam).astype(np.float32)[..., None] + rng.uniform(0, 8))
        .clip(0, 255)
        .astype(np.uint8)
    )
