"""A trainer on random observations, for looking inside single updates."""

import numpy as np
import torch

from tests.networks.shapes import HYBRID, VECTOR, masks, observations
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.envs.environment import Steps
from tiltyard.learners.adam import Adam
from tiltyard.learners.types import Resources
from tiltyard.specs import BehaviorSpec
from tiltyard.training.shared import SharedState
from tiltyard.training.trainer import Trainer

AGENTS = 4


def make_trainer(
    kind="ppo", sensors=(VECTOR,), actions=HYBRID, network=(), device="cpu", machine=(), **other
):
    hyperparameters = {"batch_size": 16, "buffer_size": 40} | other.pop("hyperparameters", {})
    settings = BehaviorSettings.model_validate(
        {
            "trainer_type": kind,
            "hyperparameters": hyperparameters,
            "network_settings": {"hidden_units": 8} | dict(network),
            "time_horizon": 6,
        }
        | other
    )
    resources = Resources(np.random.default_rng(0), torch.device(device), **dict(machine))
    return Trainer(
        "Test", BehaviorSpec(tuple(sensors), actions), settings, resources, SharedState()
    )


def play(trainer, ticks, start=0):
    """Agents 0 and 1 are terminated every 5 and 9 ticks; agent 2 is truncated every 7."""
    spec = trainer.actor.spec
    for tick in range(start, start + ticks):
        ended = [agent for agent, period in enumerate((5, 9, 7)) if tick and tick % period == 0]
        ids = np.array([*ended, *range(AGENTS)])
        reward = np.random.default_rng(tick).normal(size=(2, len(ids))).astype("f4")
        steps = Steps(
            len(ended),
            ids,
            tuple(observations(spec, len(ids), seed=tick)),
            reward[0],
            (np.arange(len(ids)) < len(ended)) & (ids != 2),
            masks(spec, len(ids), seed=tick),
            group_id=1 + ids // 3,
            group_reward=reward[1],
        )
        trainer.act(steps)
        trainer.record()


def first_batch(trainer, ticks=20):
    play(trainer, ticks)
    return next(iter(trainer.learner.buffer.due()))


def disturb(optimizer, scale=0.2):
    optimizer.weights += scale * torch.randn(
        optimizer.weights.shape, generator=torch.Generator().manual_seed(0)
    )


def poison_next_step(monkeypatch):
    """Make the next gradient NaN, whichever way it was worked out."""
    step = Adam.step

    def poisoned(self, rate):
        monkeypatch.setattr(Adam, "step", step)
        self.gradient.fill_(torch.nan)
        step(self, rate)

    monkeypatch.setattr(Adam, "step", poisoned)
