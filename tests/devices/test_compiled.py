"""Gradients in onnxruntime, against the same gradients in torch."""

import logging

import pytest
import torch

from tests.devices.learners import OFF, SAC, SCALED
from tests.devices.test_graphs import train
from tests.learners.harness import make_trainer
from tests.networks.shapes import CAMERA, CONTINUOUS, MEMORY, VECTOR
from tiltyard.devices.compiling import compiled, operations, program
from tiltyard.devices.compiling.compiled import Compiled
from tiltyard.networks.ops.basic import ACTIVATIONS
from tiltyard.specs import ActionSpec

DISCRETE = ActionSpec(0, (3, 2))
TWO_SIGNALS = {"reward_signals": {"extrinsic": {}, "rnd": {"gamma": 0.5}}}
SMALL = {
    **{f"ppo-{name}": ("ppo", {}, {"network": {"activation": name}}) for name in ACTIVATIONS},
    "ppo-scaled": ("ppo", {}, SCALED | TWO_SIGNALS | {"sensors": [VECTOR, VECTOR]}),
    "ppo-continuous": ("ppo", {}, {"actions": CONTINUOUS}),
    "ppo-discrete": ("ppo", {}, {"actions": DISCRETE}),
    "sac": ("sac", SAC, {"actions": CONTINUOUS}),
    "sac-scaled": ("sac", SAC, SCALED | TWO_SIGNALS | {"actions": CONTINUOUS}),
    "off": ("auto", OFF, SCALED),
    "off-continuous": ("auto", OFF, SCALED | {"actions": CONTINUOUS}),
    "off-discrete": ("auto", OFF, SCALED | {"actions": DISCRETE}),
}
OTHERS = {
    "memory": ("ppo", {}, {"network": {"memory": MEMORY}}),
    "camera": ("ppo", {}, {"sensors": [CAMERA]}),
    "shared": ("ppo", {"shared_critic": True}, {}),
    "poca": ("poca", {}, {}),
    "sac-hybrid": ("sac", SAC, {}),
}


@pytest.fixture(autouse=True)
def _soon_and_strictly(monkeypatch, log):
    monkeypatch.setattr(compiled, "CALLS_BEFORE", 2)
    monkeypatch.setattr(program, "_TOLERANCE", 1e-3)
    log.set_level(logging.DEBUG, "tiltyard")


def trained(kind, own, other):
    trainer = make_trainer(kind, hyperparameters=own, max_steps=400, **other)
    results = train(trainer, range(50))
    parts = vars(getattr(trainer.learner, "networks", trainer.learner)).values()
    return results, [bool(each.programs) for each in parts if isinstance(each, Compiled)]


@pytest.mark.parametrize("name", SMALL)
def test_a_small_network_learns_the_same_in_a_program(name, monkeypatch, log):
    ours, has_programs = trained(*SMALL[name])
    assert set(has_programs) == {True}, log.text
    monkeypatch.setattr(compiled, "CALLS_BEFORE", 0)
    expected, has_programs = trained(*SMALL[name])
    assert set(has_programs) == {False}
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", OTHERS)
def test_trying_in_vain_changes_nothing(name, monkeypatch):
    ours, has_programs = trained(*OTHERS[name])
    assert has_programs == [False]
    monkeypatch.setattr(compiled, "CALLS_BEFORE", 0)
    torch.testing.assert_close(ours, trained(*OTHERS[name])[0], rtol=0, atol=0)


def test_a_program_takes_new_arguments_and_weights_and_keeps_its_results_apart():
    weight, gradient, calls = torch.zeros(2), torch.zeros(2), []

    def work(pair, doubles):
        calls.append(doubles)
        gradient.copy_(weight * pair[1])
        return {"total": pair[0].sum() * (1 + doubles)}

    function, results = Compiled(work), []
    for n in (1.0, 2.0, 3.0, 4.0, 5.0, 6.0):
        weight.fill_(n)
        results.append(function((torch.full([3], n), n), False))
        assert gradient.tolist() == [n * n] * 2
    assert [each["total"].item() for each in results] == [3, 6, 9, 12, 15, 18]
    assert len(calls) == 5  # three as usual, one to trace and one to check
    assert function((torch.ones(3), 1.0), True)["total"] == 6
    assert function((torch.ones(4), 1.0), False)["total"] == 4


def changes_a_view(x):
    whole = x * 1
    whole[:1].mul_(2)
    return whole * 1


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x * x.sum().item(),
        lambda x: x * float(x.sum()),
        lambda x: x * 2 if x.sum() > 7 else x * 3,
        lambda x: x.data * 2,
        lambda x: x.double() * 2,
        lambda x: x.sum(dim=(0,), dtype=torch.float32),
        changes_a_view,
    ],
)
def test_what_a_program_could_get_wrong_stays_with_torch(work):
    function = Compiled(work)
    for n in range(6):
        assert function(x := torch.full([2], float(n))).equal(work(x))
    assert not function.programs


def test_a_value_that_was_built_in_is_caught():
    outside = [0.0]
    function = Compiled(lambda x: x * outside[0])
    for outside[0] in (1.0, 2.0, 3.0, 4.0):
        assert function(torch.ones(1)) == outside[0]
    assert not function.programs


def test_a_wrong_form_is_caught(monkeypatch, log):
    monkeypatch.setitem(operations.OPERATIONS, "silu_backward", lambda graph, _, grad, x: grad)
    assert trained(*SMALL["ppo-swish"])[1] == [False]
    assert "a result that differs" in log.text


@pytest.mark.parametrize(("rows", "has_program"), [(64, True), (256, False)])
def test_a_large_layer_stays_with_torch(rows, has_program):
    weight = torch.ones(128, 128)
    function = Compiled(lambda x: torch.nn.functional.linear(x, weight, None))
    for _ in range(3):
        function(torch.ones(rows, 128))
    assert bool(function.programs) == has_program


@pytest.mark.parametrize("name", ["ppo-swish", "sac", "off"])
def test_a_program_goes_on_from_weights_that_were_put_back(name, monkeypatch, log):
    results, (kind, own, other) = [], SMALL[name]
    for calls_before in (2, 0):
        monkeypatch.setattr(compiled, "CALLS_BEFORE", calls_before)
        trainer = make_trainer(kind, hyperparameters=own, max_steps=400, **other)
        train(trainer, range(30))
        for part in trainer.learner.parts().values():
            if hasattr(part, "weights"):
                part._moments["square"].fill_(torch.nan)
        results.append(train(trainer, range(30, 70)))
    assert log.text.count("was undone") == 2
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
