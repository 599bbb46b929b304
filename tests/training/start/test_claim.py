"""Trained weights are replaced only by trained weights, and only when asked."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiltyard
from tests.training.start.test_resume import config, contents, saved
from tests.training.synthetic import SPEC, Synthetic, fail_with, prepare, run, small
from tiltyard.config.loading import load_settings
from tiltyard.errors import GameError, RunError, TiltyardError
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.delivery import deliver
from tiltyard.runs.folder import RunFolder
from tiltyard.specs import SensorSpec
from tiltyard.training.start.input_files import require_input_files


def crashing(tick=1, **options):
    return Synthetic(events={tick: fail_with(GameError("A typo"))}, **options)


@pytest.mark.parametrize("tick", [1, 15])
@pytest.mark.parametrize("flags", [{"force": True}, {"resume": True}, {"run_id": "new"}])
def test_a_run_that_fails_before_its_first_update_changes_nothing(tmp_path, flags, tick):
    assets = {"export_path": str(tmp_path / "Assets")}
    run(Synthetic(), tmp_path, **assets)
    before = contents(tmp_path)
    eager = config(max_steps=300, summary_freq=8, checkpoint_interval=40)
    with pytest.raises(GameError):
        run(crashing(tick), tmp_path, eager, **assets, **flags)
    assert contents(tmp_path) == before
    assert prepare(Synthetic(), tmp_path, eager, **flags).run().finished


def test_a_run_that_fails_after_an_update_is_saved(tmp_path):
    with pytest.raises(GameError):
        run(crashing(30), tmp_path)
    assert (saved(tmp_path).step, saved(tmp_path).is_trained) == (116, True)


def test_an_untrained_model_is_delivered_only_where_there_is_none(tmp_path, log):
    run(Synthetic(), tmp_path, config(max_steps=10), export_path=str(tmp_path / "Assets"))
    (target := tmp_path / "Assets" / "Test.onnx").write_text("trained", "ascii")
    deliver(tmp_path / "ppo" / "Test.onnx", target.parent)
    assert target.read_text("ascii") == "trained"
    assert "is untrained, so it does not replace" in log.text


def test_force_keeps_the_earlier_run_until_every_behavior_is_trained(tmp_path):
    both = {"Test": SPEC, "Late": SPEC}
    run(Synthetic(both), tmp_path)
    earlier = (tmp_path / "ppo" / "Late.onnx").read_bytes()
    with pytest.raises(GameError):
        run(crashing(30, specs=both, appears={"Late": 28}), tmp_path, force=True)
    assert (tmp_path / "ppo" / "replaced" / "Late.onnx").read_bytes() == earlier

    run(Synthetic(both), tmp_path, force=True)
    assert [each.name for each in tmp_path.glob("ppo/replaced*")] == ["replaced"]


@pytest.mark.parametrize("flags", [{"resume": True}, {"resume_if_exists": True}])
def test_a_model_without_a_checkpoint_is_not_trained_over(tmp_path, flags):
    run(Synthetic(), tmp_path)
    shutil.rmtree(tmp_path / "ppo" / "Test")
    before = contents(tmp_path)
    with pytest.raises(RunError, match=r"Test\.onnx exists, but 'Test' has no checkpoint"):
        run(Synthetic(), tmp_path, **flags)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("source", ["ppo", "{}/ppo/Test.onnx", "{}/ppo/../ppo/Test/checkpoint.pt"])
def test_force_never_replaces_the_weights_that_it_starts_from(tmp_path, source):
    run(Synthetic(), tmp_path)
    before, source = contents(tmp_path), source.format(tmp_path)
    with pytest.raises(RunError, match="another --run-id"):
        run(Synthetic(), tmp_path, initialize_from=source, force=True)
    with pytest.raises(RunError, match="another --run-id"):
        run(Synthetic(), tmp_path, config(init_path=f"{tmp_path}/ppo/Test.onnx"), force=True)
    assert contents(tmp_path) == before


def test_a_saved_configuration_carries_no_order_to_overwrite(tmp_path, log):
    run(Synthetic(), tmp_path, force=True, lesson=0)
    file = tmp_path / "ppo" / "configuration.yaml"
    start = load_settings(file).checkpoint_settings
    assert (start.force, start.lesson) == (False, None)

    file.write_text(file.read_text("utf-8").replace("force: false", "force: true"), "utf-8")
    assert not load_settings(file).checkpoint_settings.force
    assert "force was saved with an earlier run" in log.text
    assert load_settings(file, force=True).checkpoint_settings.force
    file.write_text("checkpoint_settings: {force: true}", "utf-8")
    assert load_settings(file).checkpoint_settings.force


def test_an_export_path_that_takes_no_files_is_refused_before_training(tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tiltyard.training.start.input_files.temporary_file", refuse)
    with pytest.raises(TiltyardError, match=r"--export-path: cannot use .*Permission denied"):
        require_input_files(load_settings(export_path=str(tmp_path)))


GAMES = {
    "same": {"Test": SPEC},
    "other": {"Other": SPEC},
    "changed": {"Test": replace(SPEC, sensors=(SensorSpec("vector", (4,)),))},
}
STARTS = [{}, {"force": True}, {"resume": True}, {"resume_if_exists": True}]
STARTS += [{"initialize_from": "a"}, {"initialize_from": "a", "force": True}]
COMMANDS = st.fixed_dictionaries(
    {
        "run_id": st.sampled_from("aab"),
        "start": st.sampled_from(STARTS),
        "game": st.sampled_from(["same"] * 4 + ["other", "changed"]),
        "config": st.sampled_from(["short", "long", "long", "saved"]),
        "ending": st.sampled_from([None, GameError("A typo"), KeyboardInterrupt()]),
        "tick": st.sampled_from([0, 1, 12, 24]),
        "loses_checkpoints": st.sampled_from([False] * 4 + [True]),
    }
)


@settings(max_examples=40)
@given(st.lists(COMMANDS, min_size=2, max_size=4))
def test_no_sequence_of_commands_and_failures_loses_trained_weights(commands):
    with tempfile.TemporaryDirectory() as name:
        root, assets = Path(name) / "results", Path(name) / "Assets"
        run(
            Synthetic(), root, config(max_steps=90), run_id="a", force=True, export_path=str(assets)
        )
        trained = set(contents(assets).values())
        for seed, command in enumerate(commands, 2):
            folder = root / command["run_id"]
            if command["loses_checkpoints"]:
                shutil.rmtree(folder / "Test", ignore_errors=True)
            before = {
                path: content
                for path, content in contents(Path(name)).items()
                if content in trained and (path.parent == assets or path.parent.parent == root)
            }
            carry_out(command, root, seed=seed, export_path=str(assets))

            # Adam's own count of steps says what is trained, whatever the trainer believes.
            for path in root.glob("*/*/*-[0-9]*.pt"):
                if read_checkpoint(path).parts["optimizer"]["steps"] > 0:
                    trained.add(path.with_suffix(".onnx").read_bytes())
            after = contents(Path(name))
            is_asked = bool(command["start"].keys() - {"initialize_from"})
            kept = [content for path, content in after.items() if folder in path.parents]
            for path, content in before.items():
                if path.parent == assets:
                    assert after[path] in trained
                elif path.parent != folder or not is_asked:
                    assert after[path] == content
                elif content not in kept:
                    successors = [new for p, new in after.items() if p.parent == folder]
                    assert trained & {*successors}
                    assert after.get(path, content) in trained


def carry_out(command, root, **flags):
    file = root / "a" / "configuration.yaml"
    lengths = {"short": config(max_steps=10), "long": config(max_steps=110), "saved": file}
    events = {command["tick"]: fail_with(command["ending"])} if command["ending"] else {}
    game = Synthetic(GAMES[command["game"]], events=events)
    with suppress(TiltyardError):
        run(
            game,
            root,
            lengths[command["config"]],
            run_id=command["run_id"],
            **command["start"],
            **flags,
        )


def test_seeds_that_fail_at_once_leave_the_earlier_runs(tmp_path):
    shape = {"default_settings": small(max_steps=100)}
    flags = {"results_dir": str(tmp_path), "num_runs": 2, "jobs": 1, "quiet": True}
    tiltyard.train_many(shape, env="game:corridor", **flags)
    before = {path: each for path, each in contents(tmp_path).items() if path.suffix == ".onnx"}
    result = tiltyard.train_many(shape, env="gym:Absent-v0", force=True, **flags)
    assert len(result.errors) == 2
    assert before.items() <= contents(tmp_path).items()

    # With no config, each run gets back its own settings, game and seed.
    def seeds():
        files = sorted(tmp_path.glob("*/configuration.yaml"))
        return [load_settings(file).env_settings.seed for file in files]

    earlier = seeds()
    assert not tiltyard.train_many(resume=True, **flags).errors
    assert seeds() == earlier


def test_a_model_named_like_an_event_file_is_set_aside_and_not_deleted(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.logs.mkdir(parents=True)
    (model := folder.behavior("events").final_model).write_text("trained", "ascii")
    folder.remove([model], (), to=folder.path / "replaced")
    assert (folder.path / "replaced" / "events.onnx").read_text("ascii") == "trained"
