"""Files that would take all time or memory are refused at once."""

import cv2
import numpy as np
import pytest

from spec_slam import Config, SpecSlamError
from spec_slam.io.calibration import read_calibration
from spec_slam.io.images import COLOUR, decode

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}}}\n" for n in range(40))


@pytest.mark.parametrize("side", [12_000, 30_000])
@pytest.mark.parametrize(("kind", "order", "width"), [(".jpg", "big", 2), (".bmp", "little", 4)])
def test_an_image_is_refused_by_the_size_that_its_header_claims(kind, order, width, side):
    data = cv2.imencode(kind, np.zeros((97, 97), np.uint8))[1].tobytes()
    data = data.replace(2 * (97).to_bytes(width, order), 2 * side.to_bytes(width, order), 1)
    with pytest.raises(SpecSlamError, match="claims to have over"):
        decode(data, COLOUR, "it")


@pytest.mark.parametrize("read", [Config.load, read_calibration])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 50_000, "nested"),
        ("".join(" " * depth + "a:\n" for depth in range(999)), "nested"),
        ("input: &a {sensor: *a}", "refers to itself"),
        (BOMB, "more than 20,000 values"),
        ("a: 1\n" * 300_000, "larger than"),
        ("a: !!int x", "not valid YAML"),
    ],
    ids=range(6),
)
def test_yaml_without_bounds_is_refused(tmp_path, read, text, message):
    (path := tmp_path / "file.yaml").write_text(text)
    with pytest.raises(SpecSlamError, match=message):
        read(path)


def test_deeply_nested_json_is_refused(tmp_path):
    (path := tmp_path / "lens.json").write_text("[" * 200_000)
    with pytest.raises(SpecSlamError, match="nested"):
        read_calibration(path)


@pytest.mark.parametrize("name", ["2027-13-45", "2027-01-04", "2027-01-04T10:00:00"])
def test_a_date_is_a_path_like_any_other(tmp_path, name):
    (path := tmp_path / "config.yaml").write_text(f"map:\n  path: {name}\n")
    assert Config.load(path).map.path == name


def test_a_null_character_in_a_setting_is_refused():
    with pytest.raises(SpecSlamError, match="null character"):
        Config().updated({"map.path": "a\0b"})


@pytest.mark.parametrize("name", ["lens.yaml", "lens.json", "lens.txt"])
@pytest.mark.parametrize("text", ["", "\ufeff \r\n# nothing\r\n"])
def test_an_empty_calibration_is_named(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(SpecSlamError, match=f"{name} is empty"):
        read_calibration(path)
