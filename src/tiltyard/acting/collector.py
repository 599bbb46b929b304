"""The half of training that plays. It knows nothing of any learner but its `Weights`."""

import copy
from collections.abc import Iterator

import numpy as np
from torch import nn

from tiltyard.acting.agents import AgentTable, Episodes, Who
from tiltyard.acting.inference import inference_for
from tiltyard.acting.nan_filter import NanFilter
from tiltyard.acting.policy import Decision, Policy, decide
from tiltyard.acting.teams import Opponents
from tiltyard.acting.weights import Weights
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.devices.runtime import Floats
from tiltyard.envs.environment import Actions, Steps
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
        cuda_graphs: bool = False,
        stops_on_nan: bool = False,
    ) -> None:
        self.actor = copy.deepcopy(actor).requires_grad_(False)
        self._parameters = nn.utils.parameters_to_vector(self.actor.parameters())
        nn.utils.vector_to_parameters(self._parameters, self.actor.parameters())
        inference = inference_for(self.actor, settings.hyperparameters.off_policy, cuda_graphs)
        self._policy = Policy(
            self.actor, random, settings.network_settings.deterministic, inference
        )
        self.agents = AgentTable(actor.body.memory_size)
        self.opponents: Opponents | None = None  # without them, it plays every team
        self._nan_filter = NanFilter(name, actor.spec, strict=stops_on_nan)
        self._version = 0
        self._departures: list[Departure] = []
        self._decided: tuple[Steps, Index, Floats, Decision | None, int] | None = None

    def load(self, weights: Weights) -> None:
        self.actor.normalizers.load(weights.normalizers)
        if weights.version != self._version:
            self._parameters.copy_(weights.parameters)
            self._policy.refresh()
            self._version = weights.version

    def act(self, steps: Steps) -> Actions | None:
        """Does no more than the game is waiting for. `take` does the rest while it simulates."""
        if self._nan_filter.is_clear(steps):
            return self._act_for_teams(steps)
        rows, cut = self._nan_filter.admit(steps)
        self._remove(cut)
        answer = self._act_for_teams(steps.take(rows)) if len(rows) else None
        return self._nan_filter.complete(steps, rows, answer)

    def interrupt(self, player: int | None = None) -> None:
        """One player's agents, or all, have vanished."""
        self._remove(player)
        self._nan_filter.forget(player)

    def take(self) -> Iterator[tuple[Message, Episodes | None]]:
        """All that has happened since the last call, each with the episodes that ended in it."""
        while self._departures:
            yield self._departures.pop(0), None
        decided, self._decided = self._decided, None
        if decided:
            yield self._tallied(*decided)

    def _act_for_teams(self, steps: Steps) -> Actions | None:
        return self.opponents.act(steps, self._decide) if self.opponents else self._decide(steps)

    def _decide(self, steps: Steps) -> Actions | None:
        slots = self.agents.assign(steps)
        memory = self.agents.memory.array.take(slots, axis=0)
        decision = decide(self._policy, steps, memory)
        self._decided = steps, slots, memory, decision, self._version
        return decision.actions if decision else None

    def _tallied(
        self, steps: Steps, slots: Index, memory: Floats, decision: Decision | None, version: int
    ) -> tuple[PlayedSteps, Episodes | None]:
        actions = None
        if decision:
            discrete = decision.actions.discrete
            actions = StoredActions(decision.continuous, discrete, decision.distribution)
            if memory.size:
                self.agents.memory.array[slots[steps.ended :]] = decision.memory
        acted, episodes = self.agents.tally(slots, steps)
        return PlayedSteps(steps, slots, acted, memory, actions, version), episodes

    def _remove(self, who: Who) -> None:
        self._departures.append(Departure(self.agents.remove(who)))
        if self.opponents:
            self.opponents.remove(who)
