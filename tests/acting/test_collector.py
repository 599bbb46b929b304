import numpy as np
import pytest

from tests.networks.shapes import CAMERA, make_actor
from tests.training.synthetic import SPEC, Synthetic
from tiltyard.acting import inference
from tiltyard.acting.collector import Collector
from tiltyard.acting.weights import Publisher
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.learners.learner import build_actor


def test_only_weights_that_act_cost_a_session(monkeypatch):
    def distribution(collector):
        collector.act(steps)
        return next(collector.take())[0].actions.distribution

    sessions, open_session = [], inference.open_session
    monkeypatch.setattr(inference, "open_session", lambda x: sessions.append(x) or open_session(x))
    actor, random = make_actor([CAMERA]), np.random.default_rng(0)
    (game := Synthetic({"Test": actor.spec})).reset()
    steps, publisher = game.receive().steps["Test"], Publisher(actor)
    collector = Collector("Test", actor, BehaviorSettings(), random)
    first = distribution(collector)
    for _ in range(3):
        for parameter in actor.parameters():
            parameter.detach().mul_(1.1)
        publisher.on_new_parameters()
        collector.load(publisher.weights)
    last = distribution(collector)
    assert len(sessions) == 2
    assert not np.allclose(first, last)
    np.testing.assert_allclose(last, distribution(Collector("", actor, BehaviorSettings(), random)))


@pytest.mark.parametrize(
    ("trainer_type", "method", "explores", "kept"),
    [
        ("auto", {"method": "off_policy"}, True, 0.6),
        ("auto", {"method": "off_policy"}, False, 0),
        ("auto", {"method": "on_policy"}, True, 0),
        ("sac", {}, True, 0),
    ],
)
def test_only_autos_off_policy_exploration_holds_each_agents_noise(
    trainer_type, method, explores, kept
):
    settings = BehaviorSettings(trainer_type=trainer_type, hyperparameters=method)
    actor, random = build_actor(SPEC, settings), np.random.default_rng(0)
    collector = Collector("Test", actor, settings, random, explores=explores)
    (game := Synthetic(teams={"Test": [0] * 2_000})).reset()
    steps, noises = game.receive().steps["Test"], []
    for order in np.arange(2_000), random.permutation(2_000):  # agents need not keep their rows
        collector.act(steps.take(order))
        actions = next(collector.take())[0].actions
        drawn, (mean, log_std) = actions.continuous[:, 0], actions.distribution.T[:2]
        drawn = np.arctanh(drawn.clip(-0.99999, 0.99999)) if actor.head.tanh_actions else drawn
        noises.append(((drawn - mean) / np.exp(log_std))[order.argsort()])
    assert np.std(noises, axis=1) == pytest.approx([1, 1], abs=0.06)
    assert np.corrcoef(noises)[0, 1] == pytest.approx(kept, abs=0.06)
