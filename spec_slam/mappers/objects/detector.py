"""Boxes around objects, by a pretrained DETR (Carion et al. 2020)."""

import logging
import re
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from spec_slam.errors import DetectorError
from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.segmenter import Segmenter
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.runtime.torch_device import best_device, normalised, quick_arithmetic

_log = logging.getLogger(__name__)

_AREA_PX = 640 * 480
_LEAST_SCORE, _SAME_BOX = 0.7, 0.7
_OUR_NAMES = {"dining table": "table", "couch": "sofa", "wine glass": "cup"}
# The published weights name their ResNet's parts as timm does, and timm needs torchvision.
_FROM_TIMM = (
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    (r"layer(\d)\.(\d+)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.{found[2]}"),
    (r"conv(\d)", lambda found: f"layer.{int(found[1]) - 1}.convolution"),
    (r"bn(\d)", lambda found: f"layer.{int(found[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
)


class Detector:
    def __init__(self, source: str, threads: int, segmenter: str = "") -> None:
        """Each model is a folder, or a name on the Hugging Face hub."""
        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device, folder = best_device(), Path(source).expanduser()
        try:
            self._model = _load(str(folder) if folder.exists() else source).to(self._device).eval()
        except Exception as error:  # the hub's, the parsers' and torch's errors share no narrower base
            raise DetectorError(f"cannot load the detector {source}: {str(error).splitlines()[0]}") from None
        self._segmenter = None
        try:
            self._segmenter = Segmenter(str(Path(segmenter).expanduser())) if segmenter else None
        except Exception as error:
            _log.warning(
                "cannot load the segmenter %s: %s; going on with boxes alone", segmenter, str(error).splitlines()[0]
            )

    def __call__(self, rgb: Array) -> list[Detection]:
        (height, width), scale = rgb.shape[:2], (_AREA_PX / rgb[..., 0].size) ** 0.5
        with torch.inference_mode(), quick_arithmetic(self._device):
            found = self._model(normalised(cv2.resize(rgb, None, fx=scale, fy=scale), self._device))
        chances = found.logits[0].float().softmax(1)[:, :-1].numpy(force=True)
        centres, sizes = np.hsplit(found.pred_boxes[0].float().numpy(force=True) * [width, height, width, height], 2)
        boxes, scores, detections = np.hstack([centres - sizes / 2, sizes]), chances.max(1), []
        for at in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), _LEAST_SCORE, _SAME_BOX):
            name, (x, y, w, h) = self._model.config.id2label[int(chances[at].argmax())], boxes[at].tolist()
            detections.append(Detection(_OUR_NAMES.get(name, name), float(scores[at]), (x, y, x + w, y + h)))
        return self._segmenter(rgb, detections) if self._segmenter and detections else detections


def _load(source: str) -> transformers.DetrForObjectDetection:
    settings, _ = transformers.DetrConfig.get_config_dict(source)
    if settings.get("model_type") != "detr":
        raise ValueError("it is not a DETR")
    weights = load_file(transformers.utils.cached_file(source, "model.safetensors"))
    if any(".model.conv1." in name for name in weights):
        blocks = [
            {name.split(f".layer{stage}.")[1].split(".")[0] for name in weights if f".layer{stage}." in name}
            for stage in "1234"
        ]
        resnet = transformers.ResNetConfig(depths=[len(each) for each in blocks], out_features=["stage4"])
        settings = {key: value for key, value in settings.items() if "backbone" not in key} | {
            "backbone_config": resnet
        }
        for old, new in _FROM_TIMM:
            weights = {re.sub(old, new, name) if "backbone" in name else name: each for name, each in weights.items()}
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=transformers.DetrConfig(**settings), state_dict=weights, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return model
