"""A run remembers what it was asked."""

import shutil

import pytest

from tests.training.synthetic import SPEC, Synthetic, plain, prepare, run, small
from tiltyard.config.changes import Change
from tiltyard.config.loading import check, load_settings
from tiltyard.config.sections.auto import BY_THE_CLOCK
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.changes import ChangeLog
from tiltyard.runs.folder import RunFolder

AUTO = {"default_settings": {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}}


def killed_transfer(tmp_path, specs, tick=2, **game):
    """Returns the source's trainers. The run `killed` is as it was at that tick."""
    source = run(Synthetic(specs), tmp_path, run_id="source", seed=2).trainers
    events = {tick: lambda _: shutil.copytree(tmp_path / "ppo", tmp_path / "killed")}
    settings = {"default_settings": small(checkpoint_interval=40)}
    run(Synthetic(specs, events=events, **game), tmp_path, settings, initialize_from="source")
    return source


def resumed(tmp_path, name, specs):
    loop = prepare(Synthetic(specs), tmp_path, run_id="killed", resume=True)
    return loop.setup.build_trainer(name, specs)


@pytest.mark.parametrize(("tick", "name"), [(2, "Test"), (25, "Late")])
def test_a_behavior_killed_before_it_saved_resumes_from_its_source(tmp_path, tick, name):
    specs = {"Test": SPEC, "Late": SPEC}
    source = killed_transfer(tmp_path, specs, tick, appears={"Late": 30})
    actor = resumed(tmp_path, name, specs).actor
    assert plain(actor.state_dict()) == plain(source[name].actor.state_dict())


def test_a_source_is_needed_only_until_the_run_has_saved(tmp_path):
    killed_transfer(tmp_path, {"Test": SPEC})
    shutil.rmtree(tmp_path / "source")
    with pytest.raises(RunError, match="takes from source, which is gone"):
        resumed(tmp_path, "Test", {"Test": SPEC})
    assert run(Synthetic(), tmp_path, resume=True).trainers["Test"].first_step == 204


@pytest.mark.parametrize("by_first_release", [False, True])
def test_a_time_limit_leaves_no_endless_budget(tmp_path, by_first_release):
    trainer = run(Synthetic(), tmp_path, AUTO, time_limit="1e-9s").trainers["Test"]
    assert trainer.settings.max_steps == BY_THE_CLOCK
    file = tmp_path / "ppo" / "configuration.yaml"
    text = file.read_text("utf-8")
    assert text.count("max_steps: auto") == 2
    if by_first_release:
        file.write_text(f"max_steps: {BY_THE_CLOCK}".join(text.rsplit("max_steps: auto", 1)))
    flags = {"results_dir": str(tmp_path)}
    assert check(initialize_from="ppo", **flags)["default_settings"]["max_steps"] == "auto"
    assert check(resume=True, **flags)["behaviors"]["Test"]["max_steps"] == "auto"
    assert check(file)["behaviors"]["Test"]["max_steps"] == "auto"


@pytest.mark.parametrize("section", [{"default_settings": {}}, {"behaviors": {"Test": {}}}])
def test_a_flag_wins_over_an_earlier_set_even_with_its_first_value(tmp_path, section):
    folder, first = RunFolder(tmp_path), {"max_steps": 500_000, "time_limit": 60}
    config = section | {"checkpoint_settings": {"time_limit": 60}}
    changes = [Change(kind="max_steps", name="Test", value=70), Change(kind="time_limit", value=5)]
    ChangeLog(folder, load_settings(config)).add(changes, step=0, saves=True)

    def in_force(**flags):
        settings = ChangeLog(folder, load_settings(config, resume=True, **flags)).settings
        return settings.behavior("Test").max_steps, settings.checkpoint_settings.time_limit

    assert in_force() == (70, 5)
    assert in_force(max_steps=500_000) == (500_000, 5)
    assert in_force(**first) == (500_000, 60)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_text("behaviors: ["),
        lambda file: file.write_text(""),
        lambda file: file.write_text("behaviors:\n  Test:\n"),
        lambda file: file.write_text(file.read_text().replace("max_steps", "max_stops")),
        lambda file: file.unlink(),
    ],
)
def test_a_source_with_damaged_settings_does_not_become_ppo(tmp_path, damage):
    run(Synthetic(), tmp_path, AUTO, max_steps=10)
    damage(tmp_path / "ppo" / "configuration.yaml")
    with pytest.raises(ConfigError, match=r"(?s)configuration\.yaml.*or give a config"):
        check(initialize_from="ppo", results_dir=str(tmp_path))


def test_a_run_whose_folder_is_renamed_ends_in_a_whole_one(tmp_path, log):
    folder, seen = RunFolder(tmp_path / "ppo"), []

    def intrude(_):
        with pytest.raises(RunError, match="Another trainer"), folder.locked():
            pass
        seen.append(True)

    events = {35: lambda _: folder.path.rename(tmp_path / "other"), 45: intrude}
    settings = {"default_settings": small(checkpoint_interval=20, objective={"episodes": 4})}
    with folder.locked():
        run(Synthetic(events=events), tmp_path, settings)
    assert seen
    assert "was moved or deleted" in log.text
    assert load_settings(folder.configuration).behavior("Test").checkpoint_interval == 20
    assert folder.behavior("Test").best_model.is_file()
