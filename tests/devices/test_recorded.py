"""Recorded gradients, against the same gradients by autograd."""

import logging
import threading

import pytest
import torch

from tests.devices.learners import LEARNERS, OFF, ON, SAC, SCALED
from tests.devices.test_cuda_graph import train, train_through_an_undone_update
from tests.learners.harness import make_trainer
from tests.networks.shapes import CONTINUOUS, DISCRETE, VECTOR
from tiltyard.devices.recording import onnx_forms, recorded, torch_calls
from tiltyard.devices.recording.onnx_program import OnnxProgram
from tiltyard.devices.recording.recorded import Recorded
from tiltyard.devices.recording.torch_calls import TorchCalls
from tiltyard.learners.auto import on_policy
from tiltyard.learners.losses import masked_mean
from tiltyard.networks.ops.basic import ACTIVATIONS

TWO_SIGNALS = {"reward_signals": {"extrinsic": {}, "rnd": {"gamma": 0.5}}}
SMALL = {
    **{f"ppo-{name}": ("ppo", {}, {"network": {"activation": name}}) for name in ACTIVATIONS},
    "ppo-scaled": ("ppo", {}, SCALED | TWO_SIGNALS | {"sensors": [VECTOR, VECTOR]}),
    "ppo-shared": ("ppo", {"shared_critic": True}, {"actions": CONTINUOUS}),
    "sac": ("sac", SAC, SCALED | TWO_SIGNALS | {"actions": CONTINUOUS}),
    "sac-discrete": ("sac", SAC, {"actions": DISCRETE}),
    "sac-hybrid": ("sac", SAC, {}),
    "on": ("auto", ON, SCALED),
    "off": ("auto", OFF, SCALED),
    "off-continuous": ("auto", OFF, SCALED | {"actions": CONTINUOUS}),
    "off-discrete": ("auto", OFF, SCALED | {"actions": DISCRETE}),
}
# With convolutions, attention or memory.
OTHERS = {
    k: LEARNERS[k] for k in ("ppo-shared", "ppo-memory", "on-min-gru", "poca-memory", "sac-memory")
}


@pytest.fixture(autouse=True)
def _soon(monkeypatch, log):
    monkeypatch.setattr(recorded, "CALLS_BEFORE", 2)
    log.set_level(logging.DEBUG, "tiltyard")


def executors(*functions):
    return {type(executor) for each in functions for executor, _ in each.executors.values()}


def trained(kind, own, other, ticks=40, **machine):
    trainer = make_trainer(kind, hyperparameters=own, max_steps=400, machine=machine, **other)
    results = train(trainer, range(ticks))
    parts = vars(getattr(trainer.learner, "networks", trainer.learner)).values()
    return results, executors(*(each for each in parts if isinstance(each, Recorded)))


@pytest.mark.parametrize(
    ("learner", "executor"),
    [pytest.param(each, OnnxProgram, id=name) for name, each in SMALL.items()]
    + [pytest.param(each, TorchCalls, id=f"whole-{name}") for name, each in OTHERS.items()],
)
def test_a_recording_learns_what_autograd_does(learner, executor, monkeypatch, log):
    ours, used = trained(*learner)
    assert used == {executor}, log.text
    monkeypatch.setattr(recorded, "CALLS_BEFORE", torch.inf)
    expected, used = trained(*learner)
    assert not used
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-4)


def test_a_new_loss_term_runs_recorded_with_no_further_code(monkeypatch, log):
    def with_small_actions(actions, batch):
        loss, report = joint_loss(actions, batch)
        return loss + masked_mean(actions.mean.cosh().log(), batch.valid), report

    joint_loss, (before, _) = on_policy.joint_loss, trained(*SMALL["on"])
    monkeypatch.setattr(on_policy, "joint_loss", with_small_actions)
    after, used = trained(*SMALL["on"])
    assert used == {TorchCalls}
    assert not after[0]["mean.weight"].allclose(before[0]["mean.weight"])


def test_a_recording_takes_new_arguments_and_weights_and_keeps_its_results_apart():
    weight, gradient, calls = torch.zeros(2), torch.zeros(2), []

    def work(pair, doubles):
        calls.append(doubles)
        gradient.copy_(weight * pair[1])
        return {"total": pair[0].sum() * (1 + doubles)}

    function, results = Recorded(work), []
    for n in (1.0, 2.0, 3.0, 4.0, 5.0, 6.0):
        weight.fill_(n)
        results.append(function((torch.full([3], n), n), False))
        assert gradient.tolist() == [n * n] * 2
    assert [each["total"].item() for each in results] == [3, 6, 9, 12, 15, 18]
    assert len(calls) == 4  # two as usual, one to record and one to check
    assert function((torch.ones(3), 1.0), True)["total"] == 6
    assert function((torch.ones(4), 1.0), False)["total"] == 4


def changes_a_view(x):
    whole = torch.ones(2)
    whole[:1].mul_(x[:1])
    return whole * 2


def adds_to_a_constant(x):
    return torch.zeros_like(x).add_(x)


@pytest.mark.parametrize(
    ("work", "executor"),
    [
        (changes_a_view, TorchCalls),
        (adds_to_a_constant, OnnxProgram),
        (lambda x: adds_to_a_constant(x.double()), TorchCalls),
        (lambda x: x.sum(dim=(0,), dtype=torch.float32), TorchCalls),
    ],
)
def test_unusual_operations_are_repeated_rightly(work, executor):
    function = Recorded(work)
    for n in range(6):
        assert function(x := torch.full([2], float(n))).equal(work(x))
    assert executors(function) == {executor}


def test_a_tensor_that_was_given_twice_may_later_be_two():
    function, x = Recorded(lambda x, y: x - 2 * y), torch.ones(1)
    assert [function(x, x).item() for _ in range(3)] == [-1] * 3
    assert function.executors
    assert function(x, 3 * x).item() == -5


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x * x.sum().item(),
        lambda x: x * 2 if x.sum() > 7 else x * 3,
        lambda x: x[x > 3].sum(),
        lambda x: torch.from_numpy(x.numpy() * 2),
        lambda x: x * torch.rand(()).ceil(),
        lambda x: x.mul_(1),
    ],
)
def test_what_a_recording_could_get_wrong_runs_as_usual_after_one_warning(work, log):
    function = Recorded(work)
    for n in range(8):
        assert function(x := torch.full([2], float(n))).equal(work(x))
    assert not function.executors
    assert log.text.count("could not be recorded") == 1


def test_a_form_that_is_slightly_wrong_is_caught(monkeypatch, log):
    def wrong(graph, *given):
        return graph.scaled(right(graph, *given), 1.005)

    right = onnx_forms.FORMS["silu_backward"]
    monkeypatch.setitem(onnx_forms.FORMS, "silu_backward", wrong)
    assert trained(*SMALL["ppo-swish"])[1] == {TorchCalls}
    assert "another result" in log.text


@pytest.mark.parametrize(("rows", "executor"), [(64, OnnxProgram), (256, TorchCalls)])
def test_a_large_layer_stays_with_torch(rows, executor):
    weight, bias = torch.ones(128, 128), torch.ones(128)
    function = Recorded(lambda x: torch.nn.functional.linear(x, weight, bias))
    for _ in range(3):
        function(torch.ones(rows, 128))
    assert executors(function) == {executor}


@pytest.mark.parametrize("name", ["ppo-swish", "sac", "off"])
def test_a_recording_goes_on_from_weights_that_were_put_back(name, monkeypatch, log):
    results, (kind, own, other) = [], SMALL[name]
    for calls_before in (2, torch.inf):
        monkeypatch.setattr(recorded, "CALLS_BEFORE", calls_before)
        trainer = make_trainer(kind, hyperparameters=own, max_steps=400, **other)
        results.append(train_through_an_undone_update(trainer))
    assert log.text.count("was undone") == 2
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["ppo-memory", "poca-memory"])
def test_a_second_core_changes_no_result(monkeypatch, name):
    threads, second_core = [], torch_calls._second_core
    monkeypatch.setattr(torch_calls, "_LEAST_WORK_APART", 1)
    monkeypatch.setattr(torch_calls, "_second_core", lambda: threads.append(1) or second_core())
    alone = trained(*OTHERS[name], cores=1)[0]
    assert not threads
    torch.testing.assert_close(trained(*OTHERS[name], cores=2)[0], alone, rtol=0, atol=0)
    assert threads
    assert any(each.name.startswith("second-core") for each in threading.enumerate())
