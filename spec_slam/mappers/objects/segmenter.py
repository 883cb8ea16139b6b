"""A mask for each box, by SAM 2.1 (Ravi et al. 2024)."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import transformers

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.runtime.torch_device import best_device, normalised, quick_arithmetic

_SIDE_PX = 512  # half of what it was trained at, for a quarter of the time


class Segmenter:
    def __init__(self, source: str) -> None:
        settings, self._device = transformers.Sam2Config.from_pretrained(source), best_device()
        settings.prompt_encoder_config.image_size = _SIDE_PX
        settings.vision_config.backbone_feature_sizes = [[_SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
        self._model = transformers.Sam2Model.from_pretrained(source, config=settings).to(self._device).eval()

    def __call__(self, rgb: Array, detections: Sequence[Detection]) -> list[Detection]:
        """A pixel that two masks claim goes to the smaller, which is usually in front or on top."""
        (height, width), pixels = rgb.shape[:2], normalised(cv2.resize(rgb, (_SIDE_PX, _SIDE_PX)), self._device)
        boxes = np.array([[each.box_px for each in detections]]) * _SIDE_PX / (width, height, width, height)
        with torch.inference_mode(), quick_arithmetic(self._device):
            found = self._model(
                pixels, input_boxes=torch.tensor(boxes, device=self._device).float(), multimask_output=False
            )
        masks = [
            cv2.resize(each, (width // 2, height // 2)) > 0
            for each in found.pred_masks[0, :, 0].float().numpy(force=True)
        ]
        taken = np.zeros_like(masks[0])
        for mask in sorted(masks, key=np.count_nonzero):
            mask &= ~taken
            taken |= mask
        return [each._replace(mask=mask) for each, mask in zip(detections, masks, strict=True) if mask.any()]
