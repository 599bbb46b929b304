import pytest

from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError

NINETY = ["90.", "9e1", "9.E+1", ".9e2", ".9_0e2", "+90", "9__0_", "0x5a", "0132", "1:30", "1:30.0"]
FILES = {
    "nested": "behaviors:\n  A:\n    max_steps: {0}\n    self_play:\n      initial_elo: {0}",
    "flat": "A:\n  trainer: ppo\n  max_steps: {0}\n  self_play:\n    initial_elo: {0}",
}


@pytest.mark.parametrize("layout", FILES)
@pytest.mark.parametrize("text", NINETY)
def test_every_number_of_yaml_1_1_and_of_python_is_read(text, layout, tmp_path):
    (path := tmp_path / "config.yaml").write_text(FILES[layout].format(text))
    behavior = load_settings(path).behaviors["A"]
    assert (behavior.max_steps, behavior.self_play.initial_elo) == (90, 90)


def test_a_clock_time_is_neither_a_duration_nor_changed_as_a_name():
    assert load_settings(run_id="11:30").checkpoint_settings.run_id == "11:30"
    with pytest.raises(ConfigError, match="must be a duration"):
        load_settings(time_limit="1:30")
