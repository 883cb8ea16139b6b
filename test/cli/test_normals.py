import json

import av
import cv2
import numpy as np
import pytest
import trimesh

from commands import spec_slam
from spec_slam import Frame
from spec_slam.config import InputConfig
from spec_slam.errors import InputError
from spec_slam.io.datasets.stills import Companions, read_stills
from studio import lump
from writers import write_bag

SHAPE = lump(1)
IMAGES, LIGHTS = SHAPE.under_lamps(12, 0.01)


def srgb(image):
    linear = np.clip(image, 0, 1)
    return (255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055) + 0.5).astype(
        np.uint8
    )


def as_folder(path):
    path.mkdir()
    for number, image in enumerate(IMAGES, 1):
        cv2.imwrite(str(path / f"shot {number}.png"), srgb(image))
    return path


def as_video(path):
    with av.open(path := path.with_suffix(".mkv"), "w") as video:
        stream = video.add_stream("ffv1", 30, width=128, height=128, pix_fmt="gray16le")
        for image in np.repeat(IMAGES, 4, axis=0):
            video.mux(stream.encode(av.VideoFrame.from_ndarray((40_000 * image).astype(np.uint16), "gray16le")))
        video.mux(stream.encode())
    return path


def as_bag(path):
    held = enumerate(np.repeat(IMAGES, 3, axis=0), 1)
    return write_bag(
        path, [Frame(n * 10**8, np.dstack([srgb(image)] * 3), SHAPE.depth_m, SHAPE.camera) for n, image in held]
    )


@pytest.mark.parametrize("write", [as_folder, as_video, as_bag])
def test_each_container_gives_the_same_light(write, tmp_path):
    stills = read_stills(write(tmp_path / "input"), InputConfig(), Companions(), True, False)
    assert stills.images / stills.images.mean() == pytest.approx(np.array(IMAGES) / np.mean(IMAGES), abs=0.04)
    assert (stills.mask == SHAPE.mask).mean() > 0.98
    assert (stills.depth_m is not None) == (write is as_bag)


def test_diligents_layout_with_depth_gives_every_result(tmp_path):
    folder, strengths = tmp_path / "in", np.random.default_rng(0).uniform(0.5, 1, (12, 3))
    folder.mkdir()
    for number, image in enumerate(IMAGES):
        cv2.imwrite(
            str(folder / f"{11 - number}.png"), (40_000 * image[..., None] * strengths[number, ::-1]).astype(np.uint16)
        )
    (folder / "filenames.txt").write_text("".join(f"{11 - number}.png\r\n" for number in range(12)))
    np.savetxt(folder / "light_directions.txt", LIGHTS, delimiter=", ")
    np.savetxt(folder / "light_intensities.txt", strengths)
    np.savetxt(folder / "calibration.txt", SHAPE.camera.parameters[None, :4])
    cv2.imwrite(str(folder / "mask.png"), 255 * SHAPE.mask.astype(np.uint8))
    cv2.imwrite(str(folder / "depth.png"), (5000 * SHAPE.sensed_depth_m(np.random.default_rng(0))).astype(np.uint16))
    out = tmp_path / "out"
    assert "12 images by known lights" in spec_slam("normals", folder, "--out", out).stdout
    normals, mesh = np.load(out / "normals.npy"), trimesh.load(out / "mesh.ply")
    assert SHAPE.errors_deg(normals[SHAPE.mask]).mean() < 3
    assert not normals[~SHAPE.mask].any()
    assert np.abs(np.load(out / "depth.npy") - SHAPE.depth_m)[SHAPE.mask].mean() < 0.001
    assert mesh.face_normals[:, 2].mean() > 0.5
    assert json.loads((out / "normals.json").read_text())["mesh_unit"] == "m"
    assert cv2.imread(str(out / "normals.png")).shape == (128, 3 * 128, 3)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("light_directions.txt", "0 0 1\n", "has 1 lights, and there are 12"),
        ("light_directions.txt", "0 0 0\n" * 12, ":1: got '0 0 0'"),
        ("light_directions.txt", "0 0 -1\n" * 12, "behind the object"),
        ("shot 5.png", "not an image", "shot 5.png is damaged"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, text, message):
    (as_folder(tmp_path / "in") / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_stills(tmp_path / "in", InputConfig(), Companions(), True, False)
