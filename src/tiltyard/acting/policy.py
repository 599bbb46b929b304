"""Observations in, actions out, for all waiting agents at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.inference import Inference, inference_for
from tiltyard.acting.runtime import Floats
from tiltyard.envs.environment import Actions
from tiltyard.networks.actor import RAW_ACTION_LIMIT, Actor


@dataclass(slots=True)
class Decision:
    """What a policy chose, one row for each agent."""

    actions: Actions  # for the game
    continuous: Floats  # for the learner: before clipping and rescaling, but after any tanh
    distribution: Floats  # packed; what the actions were drawn from
    memory: Floats  # for the agent's next decision


class Policy:
    def __init__(
        self,
        actor: Actor,
        random: np.random.Generator,
        deterministic: bool = False,
        inference: Inference | None = None,
    ) -> None:
        self._infer = inference or inference_for(actor)
        self.memory_size = actor.body.memory_size
        self._random = random
        self._deterministic = deterministic
        self._squashed = actor.squashed
        actions = actor.spec.actions
        self._continuous = actions.continuous
        self._choices = sum(actions.branches)
        self._branches = list(pairwise(accumulate(actions.branches, initial=0)))
        self._bounds = np.array(actions.bounds, np.float32).T if actions.bounds else None

    def refresh(self) -> None:
        """Call after the actor's weights changed."""
        self._infer.refresh()

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision:
        if mask is None:
            mask = np.ones((len(memory), self._choices), np.bool_)
        packed, memory = self._infer(observations, mask, memory)
        size = self._continuous
        continuous = for_game = packed[:, :0]
        if size:
            continuous, for_game = self._draw_continuous(
                packed[:, :size], packed[:, size : 2 * size]
            )
        discrete = self._draw_discrete(packed[:, 2 * size :])
        return Decision(Actions(for_game, discrete), continuous, packed, memory)

    def _draw_continuous(self, mean: Floats, log_std: Floats) -> tuple[Floats, Floats]:
        sample = mean
        if not self._deterministic:
            noise: Floats = self._random.standard_normal(mean.shape, dtype=np.float32)
            noise *= np.exp(log_std)
            sample = mean + noise
        if self._squashed:
            sample = for_game = np.tanh(sample)
        else:
            for_game = _clip(sample, -RAW_ACTION_LIMIT, RAW_ACTION_LIMIT) / RAW_ACTION_LIMIT
        if self._bounds is not None:
            low, high = self._bounds
            for_game = _clip(for_game * ((high - low) / 2) + (high + low) / 2, low, high)
        return sample, for_game

    def _draw_discrete(self, logits: Floats) -> NDArray[np.int64]:
        choices = np.empty((len(logits), len(self._branches)), np.int64)
        if self._branches and not self._deterministic:
            # The largest logit after adding Gumbel noise is a draw from the softmax.
            logits = logits + self._random.gumbel(size=logits.shape).astype(np.float32)
        for index, (start, stop) in enumerate(self._branches):
            choices[:, index] = logits[:, start:stop].argmax(axis=1)
        return choices


def _clip(x: Floats, low: float | Floats, high: float | Floats) -> Floats:
    """np.clip, without the several microseconds that it spends on its arguments."""
    return np.minimum(np.maximum(x, low), high)
