"""Says what kind of surface each part of a photograph shows. A small head on DINOv2 learns that from a few boxes."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModel

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.images import read_image
from spec_slam.io.text_files import parse_number, read_fields
from spec_slam.runtime.torch_device import best_device, normalised, quick_arithmetic

KINDS = "matte", "ground", "glossy", "reflective"
"""Ground is matte too. What is glossy has highlights; what is reflective mirrors its surroundings."""
_BACKBONE, _PATCH_PX, _PATCHES = "facebook/dinov2-small", 14, 22 * 17
_STEPS, _BATCH_SIZE = 600, 512
Box = tuple[int, list[float]]


def read_regions(path: Path) -> dict[str, list[Box]]:
    """Each image's boxes: the kind's number, and the left, top, right and bottom edges in per cent."""
    regions = defaultdict(list)
    for place, fields in islice(read_fields(path), 1, None):
        if len(fields) < 6 or fields[1].lower() not in KINDS:
            raise InputError(f"{place}: expected image,kind,left,top,right,bottom, with a kind of {', '.join(KINDS)}")
        regions[fields[0]].append((KINDS.index(fields[1].lower()), [parse_number(each, place) for each in fields[2:6]]))
    return regions


class Teacher:
    def __init__(self, folder: Path, regions: dict[str, list[Box]]) -> None:
        """The images' names are relative to the folder."""
        self._device = best_device()
        self._backbone = AutoModel.from_pretrained(_BACKBONE).to(self._device).eval()
        examples = [
            example
            for name, boxes in tqdm(regions.items(), "labelled photographs")
            for example in self._examples(read_image(folder / name, cv2.IMREAD_COLOR_RGB), boxes)
        ]
        if not examples:
            raise InputError("the regions have no boxes")
        self._head = _fitted(*(torch.cat(each) for each in zip(*examples, strict=True)))

    def kinds(self, rgb: Array) -> Array:
        """The chance of each kind, for each patch."""
        with torch.no_grad():
            return np.asarray(self._head(self._features(rgb)).softmax(2))

    def _features(self, rgb: Array) -> Tensor:
        scale = (_PATCHES / rgb.shape[0] / rgb.shape[1]) ** 0.5
        rows, columns = (max(round(scale * side), 1) for side in rgb.shape[:2])
        small = cv2.resize(rgb, (columns * _PATCH_PX, rows * _PATCH_PX), interpolation=cv2.INTER_AREA)
        with torch.no_grad(), quick_arithmetic(self._device):
            tokens = self._backbone(normalised(small, self._device)).last_hidden_state[0, 1:]
        return torch.Tensor(tokens.float().cpu().reshape(rows, columns, -1))

    def _examples(self, rgb: Array, boxes: list[Box]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Features, kinds and weights. A large box says little more than a small one."""
        features, examples = self._features(rgb), []
        y, x = (100 * (torch.arange(count) + 0.5) / count for count in features.shape[:2])
        for kind, (left, top, right, bottom) in boxes:
            inside = features[((y > top) & (y < bottom))[:, None] & (x > left) & (x < right)]
            ones = torch.ones(len(inside))
            examples += [(inside, kind * ones.long(), ones / len(inside) ** 0.5)] if len(inside) else []
        return examples


def _fitted(features: Tensor, kinds: Tensor, weights: Tensor) -> nn.Module:
    weights = weights / torch.bincount(kinds, weights)[kinds] ** 0.3  # shiny things are rare
    layers = nn.Dropout(0.25), nn.Linear(features.shape[1], 128), nn.GELU(), nn.Dropout(0.3), nn.Linear(128, len(KINDS))
    head = nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.5)
    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 - step / _STEPS)
        batch = torch.multinomial(weights, _BATCH_SIZE, replacement=True)
        optimiser.zero_grad()
        nn.functional.cross_entropy(head(features[batch]), kinds[batch]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return head.eval()
