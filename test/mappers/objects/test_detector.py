import av
import numpy as np
import pytest
import transformers

from spec_slam.errors import DetectorError
from spec_slam.mappers.objects.detector import Detector


def test_a_folder_is_loaded_and_its_names_become_ours(tmp_path):
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 3}
    model = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=resnet, id2label={0: "couch"}, **sizes)
    )
    model.class_labels_classifier.bias.data[0] = 30
    model.save_pretrained(tmp_path)
    assert {found.category for found in Detector(str(tmp_path), 1)(np.zeros((240, 320, 3), np.uint8))} == {"sofa"}
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(DetectorError, match="cannot load the detector"):
        Detector(str(tmp_path), 1)


def test_the_default_detector_finds_what_is_on_a_real_desk(real_data):
    try:
        detect = Detector("facebook/detr-resnet-50", 1, "facebook/sam2.1-hiera-tiny")
    except DetectorError:
        pytest.skip("the default detector has not been downloaded")
    with av.open(next((real_data / "sequences/rgbd_dataset_freiburg1_xyz").glob("rgb.m*"))) as video:
        found = detect(next(video.decode(video=0)).to_ndarray(format="rgb24"))
    assert {"tv", "keyboard", "cup"} <= {each.category for each in found}
    for each in (each for each in found if each.category in ("tv", "keyboard") and each.mask is not None):
        left, top, right, bottom = np.clip(each.box_px, 0, None).astype(int) // 2
        assert 0.9 * each.mask.sum() < each.mask[top:bottom, left:right].sum() > 0.3 * (right - left) * (bottom - top)
