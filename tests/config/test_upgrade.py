from pathlib import Path

import pytest

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.loading import load_settings


def test_real_files_keep_their_settings_and_then_load_in_silence(shared, tmp_path, caplog):
    configs, new = shared / "real-files/configs", tmp_path / "new.yaml"
    extras = {
        "curriculum": configs / "legacy/curricula/wall_jump.yaml",
        "sampler": configs / "legacy/3dball_generalize.yaml",
    }
    for name, flags in {
        "legacy/sac_trainer_config.yaml": extras,
        "legacy/gail_config.yaml": {},
        "grimagents/3DBall.yaml": {},
        "unity/ppo/Match3.yaml": {},
        "unity/ppo/WallJump_curriculum.yaml": {},
    }.items():
        tiltyard.upgrade_config(configs / name, new, force=True, **flags)
        expected = load_settings(configs / name, **flags)
        caplog.clear()
        assert load_settings(new) == expected
        assert not caplog.messages


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.yaml").write_text(
        "default: {trainer: ppo, batch_size: 1024, max_steps: 5.0e4, use_recurrent: false}\n"
        "Bäll: {learning_rate_schedule: constant, max_steps: 5e4, gamma: 0.9}\n",
        encoding="utf-8",
    )
    return Path("old.yaml")


def test_the_new_file_holds_only_what_matters(old):
    Path("s.yaml").write_text("mass: {sampler-type: uniform, min_value: 0, max_value: 2}")
    assert main(["upgrade-config", "old.yaml", "new.yaml", "--sampler", "s.yaml"]) == 0
    assert Path("new.yaml").read_text(encoding="utf-8").splitlines() == [
        "default_settings:",
        "  max_steps: 50000",
        "behaviors:",
        "  Bäll:",
        "    hyperparameters:",
        "      learning_rate_schedule: constant",
        "      beta_schedule: constant",
        "      epsilon_schedule: constant",
        "    reward_signals:",
        "      extrinsic:",
        "        gamma: 0.9",
        "environment_parameters:",
        "  mass:",
        "    sampler_type: uniform",
        "    sampler_parameters:",
        "      max_value: 2.0",
    ]


def test_a_file_is_replaced_only_by_force_and_only_by_a_valid_one(old, capsys):
    before, settings = old.read_bytes(), load_settings(old)
    assert main(["upgrade-config", "old.yaml", "old.yaml"]) == 1
    assert "add --force" in capsys.readouterr().err
    assert main(["upgrade-config", "missing.yaml", "old.yaml", "--force"]) == 1
    assert old.read_bytes() == before
    assert main(["upgrade-config", "old.yaml", "old.yaml", "--force"]) == 0
    assert old.read_bytes() != before
    assert load_settings(old) == settings


@pytest.mark.parametrize("text", ["behaviors:", "{}", "debug: true"])
def test_files_with_no_behavior(old, text):
    old.write_text(text)
    tiltyard.upgrade_config(old, "new.yaml")
    assert load_settings("new.yaml") == load_settings(old)
