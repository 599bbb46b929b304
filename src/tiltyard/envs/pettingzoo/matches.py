"""Steps one copy of a game, under either of PettingZoo's two APIs, and returns `AgentStep`s."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Protocol


class AgentStep(NamedTuple):
    """An agent's request for an action, or the end of its episode."""

    agent: Hashable
    observation: Any
    info: Mapping[str, Any]
    reward: float = 0.0  # since the agent's previous step
    ended: bool = False
    terminated: bool = False


class Match(Protocol):
    """One copy of a game. It is over once every `AgentStep` that it returns has `ended`.

    Last observations are copies, since the game moves on before they are read and may reuse arrays.
    """

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]: ...

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]: ...


class ParallelMatch:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._waiting: list[AgentStep] = []

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]:
        seen, infos = self._env.reset(seed=seed, options=options)
        self._waiting = [
            AgentStep(each, seen[each], infos.get(each, {})) for each in self._env.agents
        ]
        return self._waiting

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]:
        seen, rewards, terminations, truncations, infos = self._env.step(actions)
        alive = {
            agent: AgentStep(agent, seen[agent], infos.get(agent, {}), rewards.get(agent, 0.0))
            for agent in self._env.agents
            if not (terminations.get(agent) or truncations.get(agent))
        }
        ends = [
            AgentStep(
                agent,
                deepcopy(seen.get(agent, before)),  # some games omit an ended agent's observation
                {},
                rewards.get(agent, 0.0),
                ended=True,
                terminated=bool(terminations.get(agent)),
            )
            for agent, before, *_ in self._waiting
            if agent not in alive
        ]
        self._waiting = list(alive.values())
        return ends + self._waiting


class TurnBasedMatch:
    def __init__(self, env: Any) -> None:
        self._env = env

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]:
        self._env.reset(seed=seed, options=options)
        return self._until_next_turn()

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]:
        self._env.step(actions[self._env.agent_selection])
        return self._until_next_turn()

    def _until_next_turn(self) -> list[AgentStep]:
        """An agent that has ended gets one more turn, to learn of it, and answers with None."""
        env = self._env
        ends: dict[Hashable, AgentStep] = {}
        # A game that never removes ended agents selects one of them again.
        while env.agents and (agent := env.agent_selection) not in ends:
            seen, reward, terminated, truncated, info = env.last()
            if not (terminated or truncated):
                return [*ends.values(), AgentStep(agent, seen, info, reward)]
            ends[agent] = AgentStep(agent, deepcopy(seen), {}, reward, True, bool(terminated))
            env.step(None)
        return list(ends.values())
