"""The half of training that plays. It knows nothing of any learner but its `Weights`."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from tiltyard.acting.agents import AgentTable, Episodes
from tiltyard.acting.inference import inference_for
from tiltyard.acting.nan_filter import NanFilter
from tiltyard.acting.noise import HeldNoise
from tiltyard.acting.policy import AnyPolicy, Policy, decide
from tiltyard.acting.teams import Opponents
from tiltyard.acting.weights import Weights
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Actions, Steps, Who
from tiltyard.experience.columns import Index
from tiltyard.experience.messages import Departure, Message, PlayedSteps
from tiltyard.experience.store import StoredActions
from tiltyard.networks.actor import Actor


class Collector:
    """Acts for one behavior's agents with a copy of `actor`, and reports what happened."""

    def __init__(
        self,
        name: str,
        actor: Actor,
        settings: BehaviorSettings,
        random: np.random.Generator,
        *,
        explores: bool = False,  # for a learner. Otherwise it plays as the exported model would
        cuda_graphs: bool = False,
        stops_on_nan: bool = False,
    ) -> None:
        self.actor = copy.deepcopy(actor).requires_grad_(False)
        self._parameters = nn.utils.parameters_to_vector(self.actor.parameters())
        nn.utils.vector_to_parameters(self._parameters, self.actor.parameters())
        self._inference = inference_for(
            self.actor, settings.hyperparameters.off_policy, cuda_graphs
        )
        kept = settings.hyperparameters.noise_kept(size := actor.spec.actions.continuous)
        self._held_noise = HeldNoise(size, kept, random) if explores and kept else None
        deterministic = settings.network_settings.deterministic
        self._policy: AnyPolicy = Policy(
            self.actor, random, deterministic, self._inference, self._held_noise
        )
        self.agents = AgentTable(actor.body.memory_size)
        self.opponents: Opponents | None = None  # without them, it plays every team
        self._nan_filter = NanFilter(name, actor.spec, strict=stops_on_nan)
        self._weights: Weights | None = None
        self._departures: list[Departure] = []
        self._decided: tuple[Steps, Index, Floats, StoredActions | None, int] | None = None

    @property
    def version(self) -> int:
        return self._weights.version if self._weights else 0

    def load(self, weights: Weights) -> None:
        if weights is (earlier := self._weights):
            return
        self._weights = weights
        self.actor.normalizers.load(weights.normalizers)
        if not earlier or weights.version != earlier.version:
            self._parameters.copy_(weights.parameters)
            self._inference.refresh()

    def play_with(self, policy: AnyPolicy) -> None:
        """In place of its actor, before any agent has come."""
        self._policy, self.agents = policy, AgentTable(policy.memory_size)

    def snapshot(self, weights: Weights) -> dict[str, Any]:
        """Its actor's state as it would be with those weights."""
        own = self._weights
        self.load(weights)
        state = self.actor.snapshot()
        self.load(own or weights)
        return state

    def act(self, steps: Steps) -> Actions | None:
        """Does no more than the game is waiting for. `take` does the rest while it simulates."""
        if self._nan_filter.is_clear(steps):
            return self._act_for_teams(steps)
        rows, cut = self._nan_filter.admit(steps)
        self.remove(cut)
        answer = self._act_for_teams(steps.take(rows)) if len(rows) else None
        return self._nan_filter.complete(steps, rows, answer)

    def adopt(
        self, steps: Steps, memory: Floats, actions: StoredActions | None, version: int
    ) -> None:
        """In place of `act`, for steps that a collector in another process has answered."""
        self._decided = steps, self.agents.assign(steps), memory, actions, version

    def remove(self, who: Who) -> None:
        self._departures.append(Departure(self.agents.remove(who), who))
        if self.opponents:
            self.opponents.remove(who)

    def interrupt(self, player: int | None = None) -> None:
        """One player's agents, or all, have vanished."""
        self.remove(player)
        self._nan_filter.forget(player)

    def take(self) -> Iterator[tuple[Message, Episodes | None]]:
        """All that has happened since the last call, each with the episodes that ended in it."""
        while self._departures:
            yield self._departures.pop(0), None
        decided, self._decided = self._decided, None
        if decided:
            steps, slots, memory, actions, version = decided
            acted, episodes = self.agents.tally(slots, steps)
            yield PlayedSteps(steps, slots, acted, memory, actions, version), episodes

    def _act_for_teams(self, steps: Steps) -> Actions | None:
        return self.opponents.act(steps, self._decide) if self.opponents else self._decide(steps)

    def _decide(self, steps: Steps) -> Actions | None:
        slots = self.agents.assign(steps)
        memory = self.agents.memory.array.take(slots, axis=0)
        self._decided = steps, slots, memory, None, self.version
        if self._held_noise:
            self._held_noise.advance(slots[steps.ended :])
        if not (decision := decide(self._policy, steps, memory)):
            return None
        if memory.size:
            self.agents.memory.array[slots[steps.ended :]] = decision.memory
        stored = StoredActions(
            decision.continuous, decision.actions.discrete, decision.distribution
        )
        self._decided = steps, slots, memory, stored, self.version
        return decision.actions
