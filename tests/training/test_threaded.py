"""`threaded: true`: the game goes on during updates, within a bound."""

import threading

import pytest
import torch

from tests.learners.harness import make_trainer, play, poison_next_step
from tests.training.synthetic import Synthetic, fail_with, plain, prepare, run, small
from tiltyard.learners.ppo import PPO
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.training.rollback import is_finite

MEMORY = {"memory": {"memory_size": 4, "sequence_length": 2}}


def weights(actor):
    return plain(dict(actor.named_parameters()))


@pytest.mark.parametrize(("kind", "steps_ahead"), [("ppo", range(41, 70)), ("sac", [16])])
def test_play_goes_on_during_an_update_but_only_so_far(kind, steps_ahead):
    trainer = make_trainer(kind, threaded=True)
    learner, buffer, go_on = trainer.learner, trainer.learner.buffer, threading.Event()
    update = learner.update
    learner.update = lambda *arguments: (update(*arguments), go_on.wait(60))[0]
    tick, first = 0, weights(trainer.actor)

    def play_until(condition):
        nonlocal tick
        while not condition():
            trainer.learn_if_due()
            play(trainer, 1, tick)
            tick += 1

    play_until(lambda: buffer.updates_due)
    started = trainer.step
    trainer.learn_if_due()
    play_until(lambda: buffer.updates_due >= buffer.most_due)
    assert trainer.step - started in steps_ahead
    assert weights(trainer.collector.actor) == first

    blocked = threading.Thread(target=trainer.learn_if_due)
    blocked.start()
    blocked.join(0.2)
    assert blocked.is_alive()
    go_on.set()
    blocked.join()
    trainer.checkpoint()
    assert weights(trainer.collector.actor) == weights(trainer.actor) != first


@pytest.mark.parametrize("kind", ["ppo", "poca", "sac"])
def test_the_same_updates_are_made_and_no_row_is_leaked(tmp_path, kind):
    def trained(threaded):
        pace = {"steps_per_update": 8} if kind == "sac" else {}
        behavior = small(kind, threaded=threaded, network_settings=MEMORY, hyperparameters=pace)
        loop = run(Synthetic(), tmp_path, {"default_settings": behavior}, run_id=str(threaded))
        learning = loop.trainers["Test"].learner
        unmade = learning.buffer.updates_due  # when the run ended
        return learning.gradient_steps + unmade, learning.buffer.experience.rows_in_use

    assert trained(True) == trained(False)


def test_a_resumed_run_acts_with_the_saved_weights_and_normaliser(tmp_path):
    config = {"default_settings": small(threaded=True)}
    before = run(Synthetic(), tmp_path, config).trainers["Test"].actor
    loop = prepare(game := Synthetic(), tmp_path, config, resume=True, seed=2)
    after = loop.setup.build_trainer("Test", game.specs).collector.actor
    assert plain(after.state_dict()) == plain(before.state_dict())
    assert after.state_dict()["normalizers.0._extra_state"]["count"] > 200


def test_a_learners_failure_ends_the_run_and_it_is_saved(tmp_path, monkeypatch):
    update = PPO.update
    monkeypatch.setattr(PPO, "update", lambda s, *a: 1 / 0 if s.gradient_steps else update(s, *a))
    with pytest.raises(ZeroDivisionError):
        run(Synthetic(), tmp_path, {"default_settings": small(threaded=True, max_steps=10**6)})
    assert read_checkpoint(tmp_path / "ppo" / "Test" / "checkpoint.pt").step <= 240


@pytest.mark.parametrize("kind", ["ppo", "sac"])
def test_a_bad_update_is_undone_before_it_is_saved_or_acted_with(caplog, monkeypatch, kind):
    trainer = make_trainer(kind, threaded=True)
    poison_next_step(monkeypatch)
    play(trainer, 20 if kind == "ppo" else 6)
    before = weights(trainer.actor)
    trainer.learn_if_due()
    assert is_finite(trainer.checkpoint().parts)
    assert "was undone" in caplog.text
    assert weights(trainer.collector.actor) == before


def test_self_play_stopped_by_ctrl_c_resumes_whole(tmp_path):
    self_play = {"save_steps": 30, "team_change": 100, "swap_steps": 20}
    config = {"default_settings": small(threaded=True, self_play=self_play, max_steps=10**6)}
    game = Synthetic(teams={"Test": [0, 0, 1, 1]}, events={90: fail_with(KeyboardInterrupt())})
    before = run(game, tmp_path, config).trainers["Test"].checkpoint()
    setup = prepare(game, tmp_path, config, resume=True).setup
    after = setup.build_trainer("Test", game.specs).checkpoint()
    assert before.parts["optimizer"]["steps"] > 0
    assert before.progress["run"]["league"] == {"teams": [1, 0]}
    assert plain(vars(after)) == plain(vars(before))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["ppo", "sac"])
def test_it_trains_on_the_last_cuda_device(tmp_path, kind):
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    config = {"default_settings": small(kind, threaded=True)}
    trainer = run(Synthetic(), tmp_path, config, torch_device=str(device)).trainers["Test"]
    assert trainer.learner.gradient_steps > 0
    assert {each.device for each in trainer.actor.parameters()} == {device}
