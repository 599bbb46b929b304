"""Steps one copy of a game, under either of PettingZoo's two APIs, and returns `AgentStep`s."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from tiltyard.envs.gymnasium.layers import mask_members
from tiltyard.envs.gymnasium.masks import Methods
from tiltyard.envs.gymnasium.returns import (
    RESET,
    STEP,
    Info,
    call,
    read_flag,
    read_info,
    read_reward,
    read_step,
    refuse,
    reset_with,
    unpack,
)
from tiltyard.errors import GameError


class AgentStep(NamedTuple):
    """An agent's request for an action, or the end of its episode."""

    agent: Hashable
    observation: Any
    info: Info
    reward: float = 0.0  # since the agent's previous step
    ended: bool = False
    terminated: bool = False
    mask_methods: Methods = MappingProxyType({})
    method: str = "step()"  # which gave the observation


class Match(Protocol):
    """One copy of a game. It is over once every `AgentStep` that it returns has `ended`.

    Last observations and infos are copies, since the game moves on before they are read.
    """

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]: ...

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]: ...


class ParallelMatch:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._everyone = frozenset(env.possible_agents)
        self._masks = _MaskMethods(env)
        self._waiting: list[AgentStep] = []

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]:
        seen, infos = unpack("reset()", reset_with(self._env, seed, options), RESET)
        infos = self._by_agent(infos, "reset()")
        self._waiting = [
            self._request(agent, seen, infos, 0.0, "reset()") for agent in _agents(self._env)
        ]
        return self._waiting

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]:
        result = unpack("step()", call("step()", self._env.step, actions), STEP)
        seen, rewards, terminations, truncations, infos = result
        if not isinstance(rewards, Mapping) or (rewards and self._everyone.isdisjoint(rewards)):
            refuse("step()", rewards, "the rewards", "a dict with a number under each agent's name")
        infos = self._by_agent(infos, "step()")
        alive = {
            agent: self._request(agent, seen, infos, rewards.get(agent, 0.0), "step()")
            for agent in self._env.agents
            if not (
                _flag(terminations, agent, "terminated") or _flag(truncations, agent, "truncated")
            )
        }
        ends = []
        for agent, before, *_ in self._waiting:
            if agent not in alive:
                last = seen.get(agent) if isinstance(seen, Mapping) else None
                last = deepcopy(before if last is None else last)  # some games omit it
                reward = read_reward(rewards.get(agent, 0.0))
                terminated = _flag(terminations, agent, "terminated")
                ends.append(AgentStep(agent, last, _kept(infos[agent]), reward, True, terminated))
        self._waiting = list(alive.values())
        return ends + self._waiting

    def _request(
        self, agent: Hashable, seen: Any, infos: Mapping[Hashable, Info], reward: Any, method: str
    ) -> AgentStep:
        if not (isinstance(seen, Mapping) and agent in seen):
            refuse(method, seen, "the observations", f"a dict that has the live agent {agent!r}")
        info, methods = infos.get(agent, {}), self._masks.of(agent)
        return AgentStep(
            agent, seen[agent], info, read_reward(reward), False, False, methods, method
        )

    def _by_agent(self, infos: Any, method: str) -> dict[Hashable, Info]:
        """Whatever is not under an agent's name is about them all."""
        infos = read_info(infos, method)
        own = {agent: read_info(infos.get(agent), method) for agent in self._everyone}
        for key in infos.keys() - self._everyone:
            for agent, info in own.items():
                own[agent] = {key: _share(infos[key], agent), **info}
        return own


class TurnBasedMatch:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._masks = _MaskMethods(env)
        self._last_seen: dict[Hashable, Any] = {}

    def start(self, seed: int | None, options: dict[str, float] | None) -> list[AgentStep]:
        reset_with(self._env, seed, options)
        return self._until_next_turn()

    def play(self, actions: dict[Hashable, Any]) -> list[AgentStep]:
        call("step()", self._env.step, actions[self._env.agent_selection])
        return self._until_next_turn()

    def _until_next_turn(self) -> list[AgentStep]:
        """An agent that has ended gets one more turn, to learn of it, and answers with None."""
        env = self._env
        ends: dict[Hashable, AgentStep] = {}
        # A game that never removes ended agents selects one of them again.
        while _agents(env) and getattr(env, "agent_selection", None) not in ends:
            step = self._turn()
            if not step.ended:
                return [*ends.values(), step]
            ends[step.agent] = step
            call("step()", env.step, None)
        return [step for step in ends.values() if step.observation is not None]

    def _turn(self) -> AgentStep:
        result = call("last()", self._env.last)
        seen, reward, terminated, truncated, info = read_step(result, "last()")
        agent = self._env.agent_selection
        if terminated or truncated:
            last = deepcopy(self._last_seen.get(agent) if seen is None else seen)
            return AgentStep(agent, last, _kept(info), reward, True, terminated, {}, "observe()")
        self._last_seen[agent] = seen
        return AgentStep(
            agent, seen, info, reward, False, False, self._masks.of(agent), "observe()"
        )


class _MaskMethods:
    """A game's method may take an agent, answer for each agent, or answer for the one to move."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._by_agent: dict[Hashable, Methods] = {}

    def of(self, agent: Hashable) -> Methods:
        if agent not in self._by_agent:  # only after a reset, which may be what sets an attribute
            members = mask_members(self._env).items()
            self._by_agent[agent] = {name: _asker(owner, name, agent) for name, owner in members}
        return self._by_agent[agent]


def _asker(owner: Any, name: str, agent: Hashable) -> Callable[[], Any]:
    if inspect.isroutine(inspect.getattr_static(owner, name, None)):
        method = getattr(owner, name)
        if inspect.signature(method).parameters:
            return partial(method, agent)
        return lambda: _share(method(), agent)
    return lambda: _share(getattr(owner, name), agent)


def _share(value: Any, agent: Hashable) -> Any:
    return value[agent] if isinstance(value, Mapping) and agent in value else value


def _agents(env: Any) -> Any:
    if (agents := getattr(env, "agents", None)) is None:
        raise GameError("The game has no `agents` after reset(). List the live agents there.")
    return agents


def _flag(flags: Any, agent: Hashable, name: str) -> bool:
    """One flag can stand for all agents, alone or under RLlib's `__all__`."""
    if isinstance(flags, Mapping):
        return read_flag(flags.get(agent), name) or read_flag(flags.get("__all__", False), name)
    return read_flag(flags, name)


def _kept(info: Info) -> Info:
    return {key: dict(each) if isinstance(each, Mapping) else each for key, each in info.items()}
