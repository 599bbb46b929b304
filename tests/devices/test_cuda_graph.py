"""CUDA graphs: on a real device where there is one, and always on a stand-in."""

import pytest
import torch

from tests.devices.learners import LEARNERS, build, needs_cuda
from tests.devices.replaying import Recorder
from tests.learners.harness import play
from tiltyard.devices.choice import torch_set_up
from tiltyard.devices.recording import cuda_graph, recorded
from tiltyard.devices.recording.cuda_graph import Captured


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(cuda_graph, "_Recorder", Recorder)
        monkeypatch.setattr(recorded, "CALLS_BEFORE", torch.inf)  # as on a GPU
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    # Its ten-bit rounding would magnify a difference in the last bit of a learning rate.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device(request.param)


def train(trainer, ticks):
    for tick in ticks:
        play(trainer, 1, tick)
        trainer.learn_if_due()
    return trainer.checkpoint().parts["actor"], trainer.stats.statistics.values()


def train_through_an_undone_update(trainer):
    train(trainer, range(30))
    for part in trainer.learner.parts().values():
        if hasattr(part, "weights"):
            part._moments["square"].fill_(torch.nan)
    return train(trainer, range(30, 70))


def test_a_graph_takes_new_tensors_and_floats_and_keeps_its_results_apart(device):
    calls, total = [], torch.zeros(2, device=device)

    def add(pair, doubles):
        calls.append(doubles)
        total.add_(pair[0].sum() * pair[1] * (1 + doubles))
        return {"total": total * 1}

    captured = Captured(add, device)
    results = [captured((torch.full([3], n), n), False) for n in (1.0, 2.0, 3.0, 4.0)]
    assert [each["total"][0].item() for each in results] == [3, 15, 42, 90]
    assert len(calls) == 2  # once as usual, and once for the capture
    assert captured((torch.ones(3), 1.0), True)["total"][0] == 96
    assert captured((torch.ones(4), 1.0), False)["total"][0] == 100


def test_a_function_that_cannot_be_captured_still_runs(device, log):
    captured = Captured(lambda x: x * x.sum().item(), device)
    results = [captured(torch.tensor([n])).item() for n in (1.0, 2.0, 3.0, 4.0)]
    assert results == [1, 4, 9, 16]
    assert log.text.count("could not capture") == 1
    doubled = Captured(lambda x: 2 * x, device)
    assert [doubled(n).item() for n in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert log.text.count("could not capture") == 1


def test_shapes_beyond_the_limit_run_as_usual(device, monkeypatch):
    monkeypatch.setattr(cuda_graph, "_MOST_GRAPHS", 2)
    calls = []
    captured = Captured(lambda x: calls.append(len(x)) or x.sum(), device)
    assert [captured(torch.ones(n)).item() for n in [1, 2, 3] * 4] == [1, 2, 3] * 4
    assert calls == [1, 2, 3, 1, 2, 3, 3, 3]


@pytest.mark.parametrize("name", LEARNERS)
def test_graphs_change_nothing_that_is_learned(name, device, log):
    """With schedules that move, and a critic that first settles alone."""
    results = []
    for cuda_graphs in (False, True):
        trainer = build(name, device, cuda_graphs)
        trainer.learner.start_fine_tuning(has_new_critic=True)
        trainer.learner.in_critic_warmup = lambda step: step < 100
        results.append(train(trainer, range(70)))
    assert trainer.learner._step._graphs
    assert "could not capture" not in log.text
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["ppo", "off"])
def test_graphs_go_on_from_weights_that_were_put_back(name, device, log):
    results = []
    for cuda_graphs in (False, True):
        trainer = build(name, device, cuda_graphs)
        results.append(train_through_an_undone_update(trainer))
    assert log.text.count("was undone") == 2
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@needs_cuda
@pytest.mark.parametrize("name", ["ppo", "poca", "sac", "on", "off"])
def test_cuda_learns_what_the_cpu_does(name):
    weights = [
        train(build(name, device, device == "cuda:0"), range(40))[0] for device in ("cpu", "cuda:0")
    ]
    torch.testing.assert_close(*weights, rtol=1e-2, atol=1e-3, check_device=False)


@needs_cuda
@pytest.mark.parametrize("name", LEARNERS)
def test_a_seeded_run_repeats_on_cuda(name):
    with torch_set_up():
        weights = [train(build(name, "cuda:0", cuda_graphs=True), range(70))[0] for _ in range(2)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@needs_cuda
@pytest.mark.parametrize("name", ["ppo", "poca", "sac", "off", "off-curious"])
def test_an_update_never_waits_for_the_device(name):
    trainer = build(name, "cuda:0", cuda_graphs=True)
    train(trainer, range(40))
    play(trainer, 20, 40)
    learner = trainer.learner
    before = learner.gradient_steps
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in learner.buffer.due():
            learner.update(batch.to(learner.resources.device), trainer.step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.gradient_steps > before
