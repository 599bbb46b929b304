"""Several agents behind Gymnasium's interface, seen as a parallel game."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tiltyard.envs.gymnasium.layers import mask_members
from tiltyard.envs.gymnasium.masks import naming
from tiltyard.envs.gymnasium.normalizers import switch_off_normalizers
from tiltyard.envs.gymnasium.returns import (
    RESET,
    STEP,
    call,
    read_flag,
    read_info,
    refuse,
    reset_with,
    unpack,
)
from tiltyard.errors import GameError

Parts = dict[Any, spaces.Space[Any]]  # by each agent's index or key


class AgentSpaces(NamedTuple):
    observed: Parts
    actions: Parts
    joint: Any  # the space of all their actions together, as `step` takes them


def several_agents(env: Any) -> AgentSpaces | None:
    """None for one agent. Spaces alone seldom tell, so this may reset the game and play a step."""
    if _declared(env, "reward_space") is not None:  # several objectives of one agent
        return None
    observed, joint = (getattr(env, f"{role}_space", None) for role in ("observation", "action"))
    # RLlib's games may have only the plurals.
    observed = _declared(env, "observation_spaces") if observed is None else observed
    joint = _declared(env, "action_spaces") if joint is None else joint
    with suppress(Exception):  # training meets the same fault, and explains it
        if len(actions := _parts(joint)) > 1 and _parts(observed).keys() == actions.keys():
            found = AgentSpaces(_parts(observed), actions, joint)
            if not isinstance(joint, spaces.Space) or _has_outcome_for_each(env, found):
                return found
        # Some games count their agents, and declare the spaces of one.
        count = _declared(env, "n_agents") or _declared(env, "num_agents") or 0
        if count > 1 and np.shape(env.reset(seed=0)[0]) == (count, *observed.shape):
            return AgentSpaces(_parts([observed] * count), _parts([joint] * count), [joint] * count)
    return None


def _has_outcome_for_each(env: Any, agents: AgentSpaces) -> bool:
    env.reset(seed=0)
    _, *outcomes, _ = env.step(_joined(agents.joint, _any_moves(agents.actions)))
    return any(_by_key(each, agents.actions) for each in outcomes)


class ParallelView:
    """Has the members of PettingZoo's `ParallelEnv`, which need not be installed.

    An agent that has ended waits for the others. Unless moves go by name, it repeats its last.
    """

    def __init__(self, env: Any, agents: AgentSpaces) -> None:
        self._env = env
        self._observed, self._actions, self._joint = agents
        self._keys = {x if isinstance(x, str) else f"agent_{x}": x for x in self._actions}
        self._moves = _any_moves(self._actions)
        self._masks: dict[str, Callable[[], Any]] | None = None
        self._ended: set[Hashable] = set()
        self.possible_agents = list(self._keys)
        self.agents: list[str] = []
        self.render, self.close = env.render, env.close
        self.render_mode, self.metadata = env.render_mode, env.metadata
        if switch_off_normalizers(env, tell=False) is not None:
            raise GameError(
                "A wrapper normalises the agents' observations by running statistics, which a "
                "model cannot take along. Remove it, and set normalize: true in network_settings."
            )

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._observed[self._keys[agent]]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._actions[self._keys[agent]]

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> tuple[Any, Any]:
        seen, info = unpack("reset()", reset_with(self._env, seed, options), RESET)
        seen = self._each(seen, "reset()", "the observations")
        self.agents, self._ended = list(seen), set()
        return seen, self._infos(info, "reset()")

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        given = {self._keys[agent]: move for agent, move in actions.items()}
        self._moves |= given
        joined = _joined(self._joint, given if isinstance(self._joint, Mapping) else self._moves)
        result = call("step()", self._env.step, joined)
        seen, reward, terminated, truncated, info = unpack("step()", result, STEP)
        seen = self._each(seen, "step()", "the observations")
        ends = self._flags(terminated, "terminated"), self._flags(truncated, "truncated")
        self._ended |= {agent for flags in ends for agent, flag in flags.items() if flag}
        self.agents = [x for x in dict.fromkeys([*self.agents, *seen]) if x not in self._ended]
        return seen, self._each_or_all(reward), *ends, self._infos(info, "step()")

    def _named(self, value: Any) -> dict[str, Any] | None:
        if (parts := _by_key(value, self._actions)) is None:
            return None
        return {agent: parts[key] for agent, key in self._keys.items() if key in parts}

    def _each(self, value: Any, method: str, part: str) -> dict[str, Any]:
        if (named := self._named(value)) is None:
            refuse(method, value, part, f"one for each of the {len(self._keys)} agents")
        return named

    def _each_or_all(self, value: Any) -> dict[str, Any]:
        named = self._named(value)
        return dict.fromkeys(self._keys, value) if named is None else named

    def _flags(self, value: Any, name: str) -> dict[str, bool]:
        if isinstance(value, Mapping) and value.get("__all__"):  # as in RLlib
            value = True
        return {agent: read_flag(flag, name) for agent, flag in self._each_or_all(value).items()}

    def _infos(self, info: Any, method: str) -> dict[str, dict[Any, Any]]:
        """Each agent's own, with its share of what is about them all, and of the game's masks."""
        own = self._named(info) if isinstance(info, Mapping | list | tuple) else None
        if own is not None and not isinstance(info, Mapping):
            info = {}
        shared = {k: v for k, v in read_info(info, method).items() if k not in self._actions}
        infos = {x: dict(read_info((own or {}).get(x), method)) for x in self._keys}
        for key, value in (self._ask_for_masks() | shared).items():
            parts = self._masks_in(value) if naming(key) is not None else self._named(value)
            for agent, part in (parts or dict.fromkeys(infos, value)).items():
                infos[agent].setdefault(key, part)
        return infos

    def _masks_in(self, value: Any) -> dict[str, Any] | None:
        """One mask for all can have as many flags as there are agents."""
        named = self._named(value)
        return named if named and not any(map(np.isscalar, named.values())) else None

    def _ask_for_masks(self) -> dict[str, Any]:
        if self._masks is None:  # only after a reset, which may be what sets an attribute
            self._masks = {}
            for name, owner in mask_members(self._env).items():
                # Others, such as a list of all joint moves, say nothing about one agent.
                with suppress(Exception):
                    if self._masks_in((ask := partial(self._ask, owner, name))()):
                        self._masks[name] = ask
        return {name: call(name, ask) for name, ask in self._masks.items()}

    def _ask(self, owner: Any, name: str) -> Any:
        if not callable(member := getattr(owner, name)):
            return member
        if inspect.signature(member).parameters:
            return {key: member(key) for key in self._actions}
        return member()


def _declared(env: Any, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def _parts(space: Any) -> Parts:
    """Each agent's space, if this one could hold several."""
    match space:
        case Mapping() as named:
            return dict(named)
        case Sequence() as listed:
            return dict(enumerate(listed))
        case spaces.MultiDiscrete(shape=(count, *_)) as stacked:
            return {index: stacked[index,] for index in range(count)}
        case spaces.Box(shape=(_, _, *_), dtype=dtype) as stacked:
            rows = zip(stacked.low, stacked.high, strict=True)
            return dict(enumerate(spaces.Box(low, high, dtype=dtype) for low, high in rows))
    return {}


def _by_key(value: Any, parts: Parts) -> Mapping[Any, Any] | None:
    """None unless `value` has an entry for each agent. A dict may leave agents out."""
    if isinstance(value, Mapping):
        return value if value.keys() <= {"__all__"} or value.keys() & parts.keys() else None
    is_listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return dict(zip(parts, value, strict=True)) if is_listed and len(value) == len(parts) else None


def _any_moves(parts: Parts) -> dict[Any, Any]:
    copies = deepcopy(parts)  # to leave the game's random state alone
    for space in copies.values():
        space.seed(0)
    return {key: space.sample() for key, space in copies.items()}


def _joined(space: Any, moves: Mapping[Any, Any]) -> Any:
    if isinstance(space, Mapping):
        return dict(moves)
    if isinstance(space, spaces.Box | spaces.MultiDiscrete):
        return np.array(list(moves.values()), space.dtype)
    return list(moves.values()) if isinstance(space, list) else tuple(moves.values())
