from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spec_slam import Config
from spec_slam.errors import ConfigError

PARAMETERS = Path(__file__).parents[1] / "config" / "spec_slam.yaml"


def loaded(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    return Config.load(tmp_path / "c.yaml")


def test_the_shipped_parameter_file_states_every_default_and_meaning():
    assert Config.load(PARAMETERS) == Config()
    for key, setting, _ in Config().settings():
        assert f"{key.split('.')[1]}: " in PARAMETERS.read_text()
        assert setting.metadata["meaning"] in PARAMETERS.read_text()


@given(st.integers(100, 2000), st.booleans(), st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" ")))
def test_a_saved_config_loads_as_it_was(tmp_path_factory, features, record, name):
    config = Config().updated({"tracking.features": features, "mask.record": record, "mask.weights": name})
    assert loaded(tmp_path_factory.mktemp("config"), config.to_yaml()) == config


@pytest.mark.parametrize(
    "text",
    [
        "\ufefftracking:\r\n  features: 300\r\n",
        "# mine\ntracking:\n\tfeatures: 300  # fewer\nmask:\n",
        "tracking.features: 300",
        "/**:\n  ros__parameters:\n    use_sim_time: true\n    tracking: {features: 300}",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert loaded(tmp_path, text) == Config().updated({"tracking.features": 300})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tracking: {featurs: 300}", "nearest is 'tracking.features'"),
        ("tracking: {features: many}", "expected a whole number"),
        ("tracking: {features: 5}", "expected 100 to 2000"),
        ("tracking: {max_depth_m: .nan}", "expected 0.5 to 100"),
        ("mask: {record: 1}", "expected true or false"),
        ("tracking: [", "not valid YAML"),
        ("mask:\n\trecord: true\n  network: true", "not tabs"),
        ("- a", "expected lines of"),
    ],
)
def test_mistakes_are_named_in_one_line(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message) as raised:
        loaded(tmp_path, text)
    assert "\n" not in str(raised.value)
