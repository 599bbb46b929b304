"""What a save survives, and that a model is always the one in its checkpoint."""

import json
import shutil
import sys

import pytest

from tests.learners.harness import play
from tests.training.judging.test_scores import config, paying, peak
from tests.training.synthetic import Synthetic, fail_with, plain, prepare, run, small
from tiltyard.acting.collector import Collector
from tiltyard.acting.export import export
from tiltyard.errors import RunError
from tiltyard.learners.learner import build_actor
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.in_use import deferring
from tiltyard.training.judging.scores import WindowScore
from tiltyard.training.monitors import saver


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "ppo").behavior("Test")


@pytest.mark.parametrize("has_best", [False, True])
def test_a_failed_export_does_not_cost_the_checkpoint(tmp_path, folder, monkeypatch, has_best):
    monkeypatch.setattr(saver, "export", lambda *arguments: fail_with(RunError("No model"))(None))
    with pytest.raises(RunError, match="No model"):
        run(paying(lambda step, **_: step), tmp_path, config(200, episodes=8 if has_best else 999))
    assert read_checkpoint(folder.latest).step == 204


@pytest.mark.parametrize("damage", [3, {"checkpoints": 3}, {"checkpoints": [{}, 3]}])
def test_a_status_file_edited_by_hand_does_not_stop_a_save(tmp_path, damage):
    run(Synthetic(), tmp_path)
    status = RunFolder(tmp_path / "ppo").status
    status.write_text(json.dumps({"Test": damage, "Other": {"elo": 1}}), encoding="utf-8-sig")
    run(Synthetic(), tmp_path, resume=True)
    assert json.loads(status.read_bytes())["Other"] == {"elo": 1}
    status.write_text(json.dumps({"Test": damage}), encoding="utf-8")
    run(Synthetic(), tmp_path, resume=True)
    assert json.loads(status.read_bytes())["Test"]["final_checkpoint"]["steps"] == 204


def test_the_model_is_the_checkpoints_though_ctrl_c_stops_a_handover(tmp_path, folder, monkeypatch):
    def interrupted(self, weights):
        if weights.version:
            monkeypatch.undo()  # a second Ctrl-C would wait for the save
            raise KeyboardInterrupt

    monkeypatch.setattr(Collector, "load", interrupted)
    run(Synthetic(), tmp_path, {"default_settings": small(threaded=True, max_steps=10**6)})
    saved = read_checkpoint(folder.latest)
    actor = build_actor(saved.spec, saved.settings)
    actor.load_state_dict(saved.parts["actor"])
    assert saved.parts["optimizer"]["steps"] > 0
    assert folder.final_model.read_bytes() == export(actor).SerializeToString()


def test_the_best_weights_are_those_that_played_and_not_an_update_under_way(tmp_path, folder):
    loop = prepare(game := Synthetic(), tmp_path, {"default_settings": small(threaded=True)})
    game.reset()
    loop._add_behaviors(game.receive())
    trainer = loop.trainers["Test"]
    play(trainer, 40)
    played = plain(trainer.actor.state_dict())  # first, since the update runs on a thread
    trainer.learn_if_due()
    trainer.scores.best = WindowScore(1, 0, 0)
    trainer.scores.close_window = lambda step, **_: trainer.scores.best
    trainer.stop_learning()
    loop.saver.finish(finished=True, stopped=False)
    assert plain(read_checkpoint(folder.best).parts["actor"]) == played
    assert plain(read_checkpoint(folder.latest).parts["actor"]) != played


def test_a_best_model_that_cannot_be_set_aside_costs_no_other_file(
    tmp_path, folder, hold, monkeypatch, log
):
    run(paying(peak), tmp_path, config())
    earlier = hold(folder.best_model).read()
    monkeypatch.setattr(shutil, "copy2", lambda *paths: fail_with(PermissionError(13, "No"))(None))
    with deferring():
        loop = run(paying(peak), tmp_path, config(1500), resume=True, env_args=["x=1"])
    assert folder.final_model.read_bytes() == folder.model(loop.trainers["Test"].step).read_bytes()
    assert folder.best_model.read_bytes() == earlier
    assert "best model is not saved yet" in log.text


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege")
def test_a_behavior_moved_to_another_disk_resumes_and_nothing_there_is_deleted(tmp_path, folder):
    def settings(max_steps, **other):
        return {"default_settings": small(max_steps=max_steps, checkpoint_interval=100, **other)}

    run(Synthetic(), tmp_path, settings(200))
    folder.path.symlink_to(folder.path.rename(tmp_path / "elsewhere"))
    run(game := Synthetic(), tmp_path, settings(240, keep_checkpoints=1), resume=True)
    assert game.ticks == 11
    run(Synthetic(), tmp_path, settings(20), force=True)
    assert all(folder.checkpoint(step).is_file() for step in (100, 200, 204, 244))
    assert folder.saved_steps() == [24]
