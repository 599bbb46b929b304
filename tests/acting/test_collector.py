import numpy as np

from tests.networks.shapes import CAMERA, make_actor
from tests.training.synthetic import Synthetic
from tiltyard.acting import inference
from tiltyard.acting.collector import Collector
from tiltyard.acting.weights import Publisher
from tiltyard.config.sections.behavior import BehaviorSettings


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
