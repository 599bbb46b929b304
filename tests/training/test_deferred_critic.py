"""While a Unity game plays, the critic learns on another thread. Nothing else may change."""

import operator
import threading
import time

import pytest
import torch

from tests.learners.harness import first_batch, make_trainer, play
from tests.networks.shapes import CAMERA, MEMORY, VECTOR
from tests.training.synthetic import plain
from tiltyard.devices.recording import recorded
from tiltyard.learners import ppo

UNITY = {"cores": 2, "game_runs_in_background": True}
SIGHTED = {"sensors": (CAMERA, VECTOR), "machine": UNITY}
REMEMBERS = {"network": {"memory": MEMORY}}


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _for_any_size(monkeypatch, request):
    monkeypatch.setattr(recorded, "CALLS_BEFORE", 10**6)  # so that hooks are called
    if "units" not in request.fixturenames:
        monkeypatch.setattr(ppo, "_LEAST_WORK_APART", 0)


def trained(updates=3, **settings):
    trainer = make_trainer(**SIGHTED | settings)
    trainer.learner.threads = 1  # their number changes the rounding, which Adam magnifies
    for update in range(updates):
        play(trainer, 20, start=20 * update)
        trainer.learn_if_due()
    return trainer


def on_critics_gradient(trainer, hook):
    return next(trainer.learner.parts()["critic"].parameters()).register_hook(hook)


def on_actors_gradient(trainer, hook):
    return next(trainer.actor.parameters()).register_hook(hook)


@pytest.mark.parametrize(
    ("settings", "is_deferred"),
    [
        ({}, True),
        ({"sensors": (VECTOR,), "kind": "poca"}, True),
        ({"sensors": (VECTOR,)} | REMEMBERS, True),
        ({"machine": UNITY | {"cores": 1}}, False),
        ({"machine": UNITY | {"game_runs_in_background": False}}, False),
        ({"threaded": True}, False),
        ({"hyperparameters": {"shared_critic": True}}, False),
    ],
)
def test_it_needs_an_idle_core_and_a_critic_of_its_own(settings, is_deferred):
    trainer = make_trainer(**SIGHTED | settings)
    outcome = trainer.learner.update(first_batch(trainer), 0)
    trainer.stop_learning()
    assert trainer.learner.defers == is_deferred
    assert ("Losses/Value Loss" in outcome.metrics) != is_deferred


@pytest.mark.parametrize(("units", "is_deferred"), [(32, False), (128, True), (512, False)])
def test_a_dense_critic_is_deferred_between_too_small_and_using_two_cores(units, is_deferred):
    sizes = {"network": {"hidden_units": units, "num_layers": 2}}
    own = {"batch_size": 1024, "buffer_size": 1024}
    trainer = make_trainer(sensors=(VECTOR,), machine=UNITY, hyperparameters=own, **sizes)
    assert trainer.learner.defers == is_deferred


@pytest.mark.parametrize("kind", ["ppo", "poca"])
@pytest.mark.parametrize("settings", [{}, REMEMBERS, REMEMBERS | {"sensors": (VECTOR,)}])
def test_weights_moments_and_losses_are_those_of_a_joint_update(kind, settings):
    deferred = trained(kind=kind, **settings)
    joint = trained(kind=kind, **settings, machine={})
    ours, theirs = deferred.checkpoint().parts, joint.checkpoint().parts
    assert ours["optimizer"]["steps"] >= 18
    torch.testing.assert_close(ours, theirs)
    deferred.stop_learning()
    losses = [each.stats.take()["Losses/Value Loss"].value for each in (deferred, joint)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_resumed_run_goes_on_exactly_as_the_first_does():
    first, second = trained(1), make_trainer(**SIGHTED)
    second.resume(first.checkpoint())
    batch = first_batch(make_trainer(**SIGHTED))
    for trainer in (first, second):
        trainer.learner.defer = operator.call
        trainer.learner.update(batch, trainer.step)
    assert plain(first.checkpoint().parts) == plain(second.checkpoint().parts)


def test_the_critic_starts_before_the_actor_has_finished():
    trainer, has_started, waits = make_trainer(**SIGHTED), threading.Event(), []
    on_critics_gradient(trainer, lambda _: has_started.set())
    on_actors_gradient(trainer, lambda _: waits.append(has_started.wait(5)))
    play(trainer, 20)
    trainer.learn_if_due()
    trainer.stop_learning()
    assert waits[0]


def test_play_goes_on_meanwhile_and_a_save_waits():
    trainer, go_on = make_trainer(**SIGHTED), threading.Event()
    on_critics_gradient(trainer, lambda gradient: (go_on.wait(60), gradient)[1])
    play(trainer, 20)
    trainer.learn_if_due()
    play(trainer, 3, start=20)
    saving = threading.Thread(target=trainer.checkpoint)
    saving.start()
    saving.join(0.2)
    assert saving.is_alive()
    go_on.set()
    saving.join()


def test_a_save_does_not_change_the_statistics():
    trainer = trained(1)
    trainer.checkpoint()
    assert "Losses/Value Loss" not in trainer.stats.take()
    play(trainer, 20, start=20)
    trainer.learn_if_due()
    assert "Losses/Value Loss" in trainer.stats.take()


@pytest.mark.parametrize("threaded", [False, True])
def test_its_thread_ends_with_the_learning(threaded):
    before = set(threading.enumerate())
    trainer = trained(1, threaded=threaded)
    (thread,) = set(threading.enumerate()) - before
    trainer.stop_learning()
    assert not thread.is_alive()


def test_a_critic_that_diverges_undoes_the_whole_update(caplog):
    trainer = make_trainer(**SIGHTED)
    play(trainer, 20)
    before = plain(trainer.checkpoint().parts)
    on_critics_gradient(trainer, lambda gradient: gradient * torch.nan)
    trainer.learn_if_due()
    assert plain(trainer.actor.state_dict()) != before["actor"]
    assert plain(trainer.checkpoint().parts) == before
    assert "was undone" in caplog.text


def test_an_actor_that_diverges_is_put_back_only_once_the_critic_has_stopped():
    trainer = make_trainer(**SIGHTED)
    play(trainer, 20)
    before = plain(trainer.checkpoint().parts)
    on_actors_gradient(trainer, lambda gradient: gradient * torch.nan)
    on_critics_gradient(trainer, lambda _: time.sleep(0.05))
    trainer.learn_if_due()
    assert plain(trainer.actor.state_dict()) == before["actor"]
    assert plain(trainer.checkpoint().parts) == before


def test_a_reward_signal_that_diverges_is_put_back_before_play_goes_on(caplog):
    trainer = make_trainer(**SIGHTED, reward_signals={"extrinsic": {}, "curiosity": {}})
    play(trainer, 20)
    parts = trainer.learner.rewards.parts().values()
    network = next(part for part in parts if isinstance(part, torch.nn.Module))
    next(network.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    trainer.learn_if_due()
    assert "was undone" in caplog.text
    assert trainer.updates == 0


def test_its_failure_reaches_the_loop_and_the_run_can_still_be_saved():
    trainer = make_trainer(**SIGHTED)
    on_critics_gradient(trainer, lambda gradient: 1 / 0)
    play(trainer, 20)
    trainer.learn_if_due()
    play(trainer, 20, start=20)
    with pytest.raises(ZeroDivisionError):
        trainer.learn_if_due()
    assert trainer.checkpoint().parts["optimizer"]["steps"] > 0
