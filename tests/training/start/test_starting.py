"""The flags that say where a run starts from, and what it leaves."""

import errno
import os
import re
import shutil
import time

import pytest

from tests.training.judging.test_scores import config, lessons, paying, peak
from tests.training.synthetic import Synthetic, plain, prepare, run, small
from tiltyard.config.loading import load_settings
from tiltyard.errors import ConfigError, RunError
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.training.start.input_files import require_input_files


def every_100(max_steps, **settings):
    return {"default_settings": small(max_steps=max_steps, checkpoint_interval=100, **settings)}


def first_step(tmp_path, settings=None, **flags):
    game = Synthetic()
    loop = prepare(game, tmp_path, settings, **flags)
    return loop.setup.build_trainer("Test", game.specs).step


def test_one_command_serves_the_first_start_and_later_ones(tmp_path):
    run(Synthetic(), tmp_path, run_id="source", seed=2)
    flags = {"resume_if_exists": True, "initialize_from": "source", "timestamp": True}
    assert first_step(tmp_path, **flags) == 0
    run(Synthetic(), tmp_path, **flags)
    shutil.rmtree(tmp_path / "source")
    assert first_step(tmp_path, **flags) == 204


def test_a_run_killed_before_its_first_save_still_starts_from_its_source(tmp_path):
    source = run(Synthetic(), tmp_path, run_id="source", seed=2).trainers["Test"]
    (tmp_path / "ppo").mkdir()
    shutil.copy(tmp_path / "source" / "configuration.yaml", tmp_path / "ppo")
    loop = prepare(game := Synthetic(), tmp_path, resume_if_exists=True, initialize_from="source")
    actor = loop.setup.build_trainer("Test", game.specs).actor
    assert plain(actor.state_dict()) == plain(source.actor.state_dict())


def test_a_kill_costs_only_the_time_since_the_clock_last_saved(tmp_path):
    def kill(tick):
        shutil.copytree(tmp_path / "ppo", tmp_path / "killed")

    events = {11: lambda tick: time.sleep(0.05), 12: kill}  # Windows' clock ticks every 16 ms
    run(Synthetic(events=events), tmp_path, every_100(60), checkpoint_every="1e-9s")
    folder = RunFolder(tmp_path / "killed").behavior("Test")
    assert folder.saved_steps() == []  # so keep_checkpoints still means what it did
    assert first_step(tmp_path, run_id="killed", resume=True) == 44
    folder.latest.write_bytes(folder.latest.read_bytes()[:-50])
    assert first_step(tmp_path, run_id="killed", resume=True) == 44
    assert not RunFolder(tmp_path / "ppo").behavior("Test").spare.exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    game = Synthetic(events={60: lambda tick: monkeypatch.setattr(os, "fsync", refuse)})
    with pytest.raises(RunError, match="No space left"):
        run(game, tmp_path, every_100(1000))
    monkeypatch.undo()
    assert not list(tmp_path.rglob("*.partial"))
    assert first_step(tmp_path, resume=True) == 200


def test_resuming_from_an_earlier_checkpoint_keeps_the_later_ones_aside(tmp_path):
    run(Synthetic(), tmp_path, every_100(400))
    folder = RunFolder(tmp_path / "ppo").behavior("Test")
    newest = folder.latest.read_bytes()
    with pytest.raises(RunError, match=r"--resume-from.* It has: 100, 200, 300, 400, 404"):
        run(Synthetic(), tmp_path, every_100(400), resume_from="250")

    run(game := Synthetic(), tmp_path, every_100(240), resume_from="200")
    assert game.ticks == 12
    assert folder.saved_steps() == [100, 200, 244]
    assert (folder.path / "after-200" / "checkpoint.pt").read_bytes() == newest
    assert first_step(tmp_path, resume=True) == 244


def test_resuming_from_the_best(tmp_path):
    prepare(paying(peak), tmp_path, config()).run()
    assert first_step(tmp_path, config(), resume_from="best") == 480


def test_the_lesson_flag_wins_over_a_resumed_lesson(tmp_path, caplog):
    def first_reset(max_steps, **flags):
        run(game := Synthetic(), tmp_path, config(max_steps, lessons(0.9)), **flags)
        return game.resets[0]["size"]

    assert first_reset(20, lesson=1) == 2
    assert first_reset(40, resume=True) == 2
    assert first_reset(400, resume=True, lesson=0) == 1
    assert not caplog.messages
    assert first_reset(400, force=True, lesson=5) == 2
    assert "No curriculum has a lesson 5" in caplog.text


def test_a_timestamped_run_is_exported_beside_an_untouched_meta_file(tmp_path):
    (assets := tmp_path / "Assets").mkdir()
    for name in ("Test.onnx", "Test.onnx.meta"):
        (assets / name).write_text("old")
    result = prepare(Synthetic(), tmp_path, timestamp=True, export_path=str(assets)).run()

    assert re.fullmatch(r"ppo-\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", result.folder.name)
    assert {file.name: file.read_bytes() for file in assets.iterdir()} == {
        "Test.onnx": result.behaviors["Test"].model.read_bytes(),
        "Test.onnx.meta": b"old",
    }
    recorded = load_settings(result.folder / "configuration.yaml").checkpoint_settings
    assert (recorded.run_id, recorded.timestamp) == (result.folder.name, False)
    assert read_checkpoint(result.folder / "Test" / "checkpoint.pt").step == 204


def test_an_export_path_that_cannot_work_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="--export-path: cannot use"):
        require_input_files(load_settings(export_path=str(tmp_path / "file")))
