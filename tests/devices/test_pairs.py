"""Two halves of a gradient on two cores."""

import threading
import time

import pytest
import torch

from tests.devices.learners import SAC
from tests.devices.test_graphs import train
from tests.learners.harness import make_trainer
from tests.networks.shapes import CONTINUOUS
from tiltyard.devices import pairs
from tiltyard.devices.compiling import compiled
from tiltyard.devices.pairs import SideBySide
from tiltyard.learners import sac


def test_both_run_at_once():
    meeting = threading.Barrier(2, timeout=10)
    assert sorted(SideBySide()(meeting.wait, meeting.wait)) == [0, 1]


def test_an_error_waits_for_the_other_half():
    done = []
    with pytest.raises(ZeroDivisionError):
        SideBySide()(lambda: 1 / 0, lambda: done.append(time.sleep(0.05)))
    assert done


@pytest.mark.parametrize("calls_before", [0, 2], ids=["in torch", "traced"])
def test_sac_learns_exactly_the_same_on_two_cores(monkeypatch, calls_before):
    monkeypatch.setattr(sac, "LEAST_WORK_APART", 0)
    monkeypatch.setattr(compiled, "CALLS_BEFORE", calls_before)
    results, uses, inferring = [], [], pairs._inferring
    monkeypatch.setattr(pairs, "_inferring", lambda work: uses.append(cores) or inferring(work))
    for cores in (1, 2):
        machine = {"cores": cores}
        trainer = make_trainer("sac", actions=CONTINUOUS, hyperparameters=SAC, machine=machine)
        results.append(train(trainer, range(40)))
    assert set(uses) == {2}
    torch.testing.assert_close(*results, rtol=0, atol=0)
