"""Reward signals. Each has its own discount and its own value head."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from tiltyard.config.sections.rewards import RewardSignalSettings
from tiltyard.experience.batches import Rollout, Rows, Sequences
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.smoothness import Smoothness
from tiltyard.learners.types import Metrics, Stateful

# Ends the tag of what a learned signal pays for the average step, after `strength`.
PER_STEP = " per Step"
_STEPS_AT_ONCE = 1024


@dataclass(slots=True)
class Transitions:
    """Steps as two places in the same rows: where each was taken, and where it led."""

    rows: Rows  # with observations as the game sent them
    now: Tensor  # [steps]
    then: Tensor  # [steps]
    valid: Tensor | None = None  # [steps] 0.0 for padding

    @classmethod
    def of(cls, batch: Sequences) -> "Transitions":
        steps, count = batch.valid.shape[0], batch.count
        places = _places(steps, count, batch.valid.device)
        return cls(batch.rows, *places, batch.valid if steps > count else None)

    def observed(self, index: Tensor) -> list[Tensor]:
        return self.rows.observed(index)

    def actions(self) -> tuple[Tensor, Tensor]:
        """Continuous and discrete."""
        return self.rows.continuous[self.now], self.rows.discrete[self.now]

    def chunks(self) -> Iterator["Transitions"]:
        """A few steps at a time, since a rollout of images may not fit in memory as floats."""
        for start in range(0, len(self.now), _STEPS_AT_ONCE):
            chunk = slice(start, start + _STEPS_AT_ONCE)
            yield Transitions(self.rows, self.now[chunk], self.then[chunk])


@lru_cache(8)
def _places(steps: int, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    now = torch.arange(steps, device=device)
    return now, now + count


class RewardSignal(Protocol):
    settings: RewardSignalSettings
    # False for exploration bonuses: an agent should not learn that dying ends its curiosity.
    ends_with_episode: bool

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        """See observations as they arrive from the game, for the sake of normalisers."""

    def reward(self, transitions: Transitions) -> Tensor:
        """[steps], before `strength`. Called without gradients."""

    def learn(self, transitions: Transitions) -> Metrics: ...

    def parts(self) -> dict[str, Stateful]: ...


class Extrinsic:
    """What the game pays the agent and its group."""

    ends_with_episode = True

    def __init__(self, settings: RewardSignalSettings) -> None:
        self.settings = settings

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        pass

    def reward(self, transitions: Transitions) -> Tensor:
        rows = transitions.rows
        return (rows.reward + rows.group_reward).index_select(0, transitions.then)

    def learn(self, transitions: Transitions) -> Metrics:
        return {}

    def parts(self) -> dict[str, Stateful]:
        return {}


class Rewards:
    """Several signals side by side, as columns."""

    def __init__(
        self,
        signals: Mapping[str, RewardSignal],
        device: torch.device,
        smoothness: Smoothness | None = None,
    ) -> None:
        self.labels = [name.capitalize() for name in signals]  # as TensorBoard's tags spell them
        self._learned = [column for column, each in enumerate(signals.values()) if each.parts()]
        self.are_learned = bool(self._learned)
        self._paid: Metrics = {}
        self._signals, self._smoothness = signals, smoothness
        self.gamma, self._strength, self._ends = torch.tensor(
            [
                (s.settings.gamma, s.settings.strength, s.ends_with_episode)
                for s in signals.values()
            ],
            device=device,
        ).T

    def __len__(self) -> int:
        return len(self._signals)

    def observe(self, observations: Sequence[NDArray[Any]]) -> None:
        for signal in self._signals.values():
            signal.observe(observations)

    def evaluate(self, transitions: Transitions) -> tuple[Tensor, Tensor]:
        """The rewards, and 1.0 where the next state's value counts. Both are [steps, signals]."""
        reward, continues = self._of_signals(transitions)
        if self._smoothness:
            places = transitions.now, transitions.then
            self._smoothness.charge_transitions(reward[:, 0], transitions.rows, *places)
        return reward, continues

    @torch.no_grad()
    def _of_signals(self, transitions: Transitions) -> tuple[Tensor, Tensor]:
        rewards = torch.stack([each.reward(transitions) for each in self._signals.values()], dim=1)
        rewards *= self._strength
        for column in self._learned:
            tag = f"Policy/{self.labels[column]} Reward{PER_STEP}"
            self._paid[tag] = masked_mean(rewards[:, column], transitions.valid)
        terminated = transitions.rows.terminated.index_select(0, transitions.then)
        return rewards, 1 - terminated.outer(self._ends)

    def of_rollout(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """`evaluate`, for every step."""
        then = rollout.successor
        now = torch.arange(rollout.steps, device=then.device)
        reward, continues = self._of_signals(Transitions(rollout.rows, now, then))
        if self._smoothness:
            self._smoothness.charge_rollout(reward[:, 0], rollout)
        # What the survivors go on to earn is also to the credit of a member that died.
        return reward, continues.masked_fill(rollout.outlived[then, None], 1)

    def learn(self, transitions: Transitions) -> Metrics:
        """One gradient step for each signal. The metrics include what `evaluate` last paid."""
        metrics = dict(self._paid)
        for signal in self._signals.values():
            metrics |= signal.learn(transitions)
        return metrics

    def parts(self) -> dict[str, Stateful]:
        return {
            f"{name}_{label}": part
            for name, signal in self._signals.items()
            for label, part in signal.parts().items()
        }
