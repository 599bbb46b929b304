"""Observations in, actions out, for all waiting agents at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tiltyard.acting.agents import AgentTable, Episodes
from tiltyard.acting.inference import Inference, inference_for
from tiltyard.acting.noise import HeldNoise
from tiltyard.acting.scripts import Script
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Actions, Steps
from tiltyard.networks.actor import Actor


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
        held_noise: HeldNoise | None = None,
    ) -> None:
        self._infer = inference or inference_for(actor)
        self.memory_size = actor.body.memory_size
        self._random, self._held_noise = random, held_noise
        self._deterministic = deterministic
        self._head = actor.head
        self._actions = actor.spec.actions

    def refresh(self) -> None:
        """Call after the actor's weights changed."""
        self._infer.refresh()

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision:
        mask = self._actions.allowed(mask, len(memory))
        packed, memory = self._infer(observations, mask, memory)
        size = self._actions.continuous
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
            held = self._held_noise
            noise = held.latest if held else self._random.standard_normal(mean.shape, np.float32)
            sample = mean + noise * np.exp(log_std)
        if self._head.tanh_actions:
            sample = for_game = np.tanh(sample)
        else:
            limit = self._head.action_limit
            for_game = np.minimum(np.maximum(sample, -limit), limit) / limit  # quicker than clip
        return sample, self._actions.to_bounds(for_game)

    def _draw_discrete(self, logits: Floats) -> NDArray[np.int64]:
        if logits.size and not self._deterministic:
            # The largest logit after adding Gumbel noise is a draw from the softmax.
            logits = logits + self._random.gumbel(size=logits.shape).astype(np.float32)
        return self._actions.best_choices(logits)


class AnyPolicy(Protocol):
    memory_size: int

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision: ...


def decide(policy: AnyPolicy | Script, steps: Steps, memory: Floats) -> Decision | None:
    """Act for the waiting rows, if there are any. `memory` has a row for each row of `steps`."""
    ended = steps.ended
    if ended == len(memory):
        return None
    if isinstance(policy, Script):  # it needs to know whom it answers
        actions = policy.actions(steps)
        return Decision(actions, actions.continuous, memory[ended:], memory[ended:])
    mask = None if steps.action_mask is None else steps.action_mask[ended:]
    return policy.act([sensor[ended:] for sensor in steps.observations], mask, memory[ended:])


class PolicyRunner:
    """Plays a policy without learning, and keeps each agent's memory and score."""

    def __init__(self, policy: AnyPolicy | Script) -> None:
        self.policy = policy
        self.agents = AgentTable(policy.memory_size)
        self.steps_taken = 0

    def answer(self, steps: Steps) -> tuple[Actions | None, Episodes | None]:
        slots = self.agents.assign(steps)
        decision = decide(self.policy, steps, self.agents.memory.array[slots])
        if decision:
            self.agents.memory.array[slots[steps.ended :]] = decision.memory
        acted, episodes = self.agents.tally(slots, steps)
        self.steps_taken += int(np.count_nonzero(acted))
        return decision.actions if decision else None, episodes
