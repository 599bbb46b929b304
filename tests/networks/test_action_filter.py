"""A smooth model's last stage, played from the exported file as Unity would."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tiltyard.acting.export import export, verify
from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Policy
from tiltyard.config.sections.hyperparameters import ActionHead
from tiltyard.config.sections.network import NetworkSettings
from tiltyard.networks.action_filter import ActionFilter
from tiltyard.networks.actor import Actor
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

ACTIONS = ActionSpec(2, (3, 2), bounds=((0, 4), (-1, 1)))
SPEC = BehaviorSpec((SensorSpec("view", (4,)),), ACTIONS)
AGENTS, HYSTERESIS, LAG = 200, 0.5, 0.75


def filtered(memory):
    torch.manual_seed(0)
    actor = Actor(SPEC, NetworkSettings(hidden_units=8, memory=memory), ActionHead(gain=4.0))
    actor.filter = ActionFilter(HYSTERESIS, LAG)
    return actor


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("cell", [None, "lstm", "min_gru"])
def test_it_favours_the_last_choice_that_the_game_got_and_lags_the_rest(cell, deterministic):
    actor, random = filtered(cell and {"cell": cell, "memory_size": 8}), np.random.default_rng(0)
    plain = Policy(actor, random, deterministic=True)
    smooth = FrozenPolicy(Path("smooth"), SPEC, random, deterministic, export(actor))
    own, memory = (np.zeros((AGENTS, x.memory_size), np.float32) for x in (plain, smooth))
    last, kept, expected_kept = None, 0, 0.0
    for _ in range(10):
        view = [random.normal(size=(AGENTS, 4)).astype(np.float32)]
        mask = (random.random((AGENTS, 5)) < 0.8) | np.array([0, 0, 1, 0, 1], bool)
        wish, done = plain.act(view, mask, own), smooth.act(view, mask, memory)
        own, memory, logits = wish.memory, done.memory, wish.distribution[:, 4:]
        continuous, chosen = wish.actions.continuous, one_hot(done.actions.discrete)
        if last:
            continuous = LAG * last.continuous + (1 - LAG) * continuous
            logits = logits + HYSTERESIS * one_hot(last.discrete)
            odds = torch.softmax(3 * torch.tensor(logits[:, :3]), dim=1).numpy()
            kept += (chosen * one_hot(last.discrete))[:, :3].sum()
            expected_kept += (odds * one_hot(last.discrete)[:, :3]).sum()
        assert done.actions.continuous == pytest.approx(continuous, abs=1e-4)
        assert mask[chosen == 1].all()
        assert (done.actions.discrete == ACTIONS.best_choices(logits)).all() == deterministic
        last = done.actions
    assert deterministic or kept == pytest.approx(expected_kept, rel=0.05)


def one_hot(choices):
    return np.hstack([np.eye(3)[choices[:, 0]], np.eye(2)[choices[:, 1]]])


@pytest.mark.parametrize("package", ["2.0.1", "3.0.0"])
@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("given", [(0, 0), (1, 0), (0, 0.5), (1, 0.5)])
def test_unity_accepts_it(given, deterministic, package):
    actor = filtered({"cell": "min_gru", "memory_size": 8})
    actor.filter = ActionFilter(*given)
    verify(export(actor, deterministic, package), actor, package)
