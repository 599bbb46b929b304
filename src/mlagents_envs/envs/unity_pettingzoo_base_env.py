"""What both PettingZoo wrappers share: the agents, their spaces, and stepping the game."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import error, spaces

from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BaseEnv,
    BehaviorSpec,
    DecisionStep,
    TerminalStep,
)
from mlagents_envs.envs._names import Agent, AgentNames
from mlagents_envs.envs.env_helpers import _agent_id_to_behavior
from mlagents_envs.side_channel import SideChannel
from tiltyard.wrappers.finished import FinishedAgents

ByAgent = dict[str, Any]


class UnityPettingzooBaseEnv:
    """Agents have names such as `Striker?team=1?agent_id=7`, and play one episode for each reset.

    `seed` seeds the action spaces. The game takes its own only from `UnityEnvironment(seed=...)`.
    """

    def __init__(
        self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        self.metadata = metadata or {"name": "unity", "render_modes": [], "is_parallelizable": True}
        self.render_mode = None
        self._env, self._is_open, self._seed = env, True, seed
        self._spaces: dict[str, tuple[spaces.Space[Any], spaces.Space[Any]]] = {}  # by behavior
        self._names = AgentNames()
        self.possible_agents: list[str] = []
        self._begin()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._spaces_of(agent)[0]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._spaces_of(agent)[1]

    @property
    def observation_spaces(self) -> ByAgent:
        return {agent: self.observation_space(agent) for agent in self.possible_agents}

    @property
    def action_spaces(self) -> ByAgent:
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    @property
    def dones(self) -> dict[str, bool]:
        return {name: ended or self.truncations[name] for name, ended in self.terminations.items()}

    @cached_property
    def side_channel(self) -> dict[str, SideChannel]:
        """The environment's channels, by the names of their classes."""
        channels = self._env._side_channel_manager._side_channels_dict  # type: ignore[attr-defined]
        return {type(channel).__name__: channel for channel in channels.values()}

    def seed(self, seed: int | None = None) -> None:
        self._seed = seed
        for _, action_space in self._spaces.values():
            action_space.seed(seed)

    def render(self) -> None:
        """The game draws its own window."""

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._env.close()

    def _spaces_of(self, agent: str) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        behavior = _agent_id_to_behavior(agent)
        if behavior not in self._spaces:
            spec = self._env.behavior_specs[behavior]
            self._spaces[behavior] = _observation_space(spec), _action_space(spec.action_spec)
            self._spaces[behavior][1].seed(self._seed)
        return self._spaces[behavior]

    def _restart(self, seed: int | None) -> None:
        if seed is not None:
            self.seed(seed)
        self._env.reset()
        self._begin()

    def _begin(self) -> None:
        self._live: dict[str, Agent] = {}
        self._finished = FinishedAgents()
        self._names.start_episode()
        self._observations: ByAgent = {}
        self.infos: ByAgent = {}
        self._clear_results()
        while not self._note_decisions():
            self._env.step()
        self.agents = list(self._live)

    def _require_agents(self) -> None:
        if not self.agents:
            raise error.ResetNeeded("Every agent's episode has ended. Call reset() first.")

    def _set_action(self, name: str, action: Any) -> None:
        """Agents that are not deciding keep to their last action, as they do in Unity."""
        if name not in self.possible_agents:
            raise error.Error(f"There is no agent {name!r}. Take the names from env.agents.")
        if name in self._live and self.infos[name]["deciding"]:
            behavior, agent_id = self._live[name]
            row = _read_action(action, self._env.behavior_specs[behavior].action_spec)
            if row is None:
                raise error.Error(f"{name} needs a value of {self.action_space(name)}: {action!r}")
            self._env.set_action_for_agent(behavior, agent_id, row)

    def _advance(self) -> None:
        """Step the game until a live agent has something to report."""
        self._clear_results()
        has_news = False
        while not has_news:
            self._env.step()
            has_news = self._note_ends()
            if self._live:  # or else the episode is over, and newcomers belong to the next
                has_news |= self._note_decisions()

    def _clear_results(self) -> None:
        self._observations = {name: self._observations[name] for name in self._live}
        self.rewards = dict.fromkeys(self._live, 0.0)
        self.terminations = dict.fromkeys(self._live, False)
        self.truncations = dict.fromkeys(self._live, False)
        waiting = {"deciding": False, "group_reward": 0.0}
        self.infos = {name: self.infos[name] | waiting for name in self._live}

    def _note_ends(self) -> bool:
        live_before = len(self._live)
        for behavior in self._env.behavior_specs:
            for agent_id, step in self._env.get_steps(behavior)[1].items():
                name = self._names.of(Agent(behavior, agent_id)) or ""
                if was_live := self._live.pop(name, None):
                    self._record(name, behavior, step)
                if was_live or agent_id in self._finished:
                    self._finished.note_end(agent_id, behavior)
        return len(self._live) < live_before

    def _note_decisions(self) -> bool:
        has_news = False
        for behavior in self._env.behavior_specs:
            deciding, _ = self._env.get_steps(behavior)
            for agent in self._known_first(behavior, deciding):
                name, agent_id, step = self._names.of(agent) or "", agent.id, deciding[agent.id]
                if agent_id in self._finished:
                    self._finished.note_decision(agent_id)
                elif name in self._live:
                    self._record(name, behavior, step)
                elif not self._finished.take_in(agent_id, behavior):
                    self._live[name := self._names.admit(agent)] = agent
                    if name not in self.possible_agents:
                        self.possible_agents.append(name)
                    self._record(name, behavior, step._replace(reward=0.0))
                has_news |= name in self._live
                if step.action_mask and any(branch[0] for branch in step.action_mask):
                    self._choose_first_allowed(behavior, agent_id, step.action_mask)
        return has_news

    def _known_first(self, behavior: str, ids: Iterable[int]) -> list[Agent]:
        """So that no newcomer takes a known agent's name, or is taken for its return."""
        agents = [Agent(behavior, each) for each in ids]
        return sorted(
            agents, key=lambda x: (x.id not in self._finished, not self._names.is_known(x))
        )

    def _choose_first_allowed(self, behavior: str, agent_id: int, masks: Sequence[Any]) -> None:
        """An agent that is given no action gets zeros, which its mask may forbid."""
        action = self._env.behavior_specs[behavior].action_spec.empty_action(1)
        action.discrete[0] = [branch.argmin() for branch in masks]
        self._env.set_action_for_agent(behavior, agent_id, action)

    def _record(self, name: str, behavior: str, step: DecisionStep | TerminalStep) -> None:
        has_ended = isinstance(step, TerminalStep)
        self._observations[name] = step.obs[0] if len(step.obs) == 1 else tuple(step.obs)
        self.rewards[name] = float(step.reward)
        self.truncations[name] = isinstance(step, TerminalStep) and bool(step.interrupted)
        self.terminations[name] = has_ended and not self.truncations[name]
        self.infos[name] = info = {
            "behavior_name": behavior,
            "group_id": int(step.group_id),
            "group_reward": float(step.group_reward),
            "deciding": not has_ended,
        }
        if isinstance(step, TerminalStep):
            info["interrupted"] = self.truncations[name]
        elif step.action_mask:
            info["action_mask"] = _sample_mask(step.action_mask, self.action_space(name))


def _observation_space(spec: BehaviorSpec) -> spaces.Space[Any]:
    boxes = [spaces.Box(-np.inf, np.inf, each.shape, np.float32) for each in spec.observation_specs]
    return boxes[0] if len(boxes) == 1 else spaces.Tuple(boxes)


def _action_space(spec: ActionSpec) -> spaces.Space[Any]:
    continuous = spaces.Box(-1, 1, (spec.continuous_size,), np.float32)
    if not spec.discrete_size:
        return continuous
    if spec.discrete_size == 1 and not spec.continuous_size:
        return spaces.Discrete(spec.discrete_branches[0])
    discrete = spaces.MultiDiscrete(list(spec.discrete_branches))
    return spaces.Tuple([continuous, discrete]) if spec.continuous_size else discrete


def _sample_mask(forbidden: Sequence[Any], space: spaces.Space[Any]) -> Any:
    """The mask as `space.sample` takes it, with 1 for a choice that is allowed."""
    allowed = tuple((~branch).astype(np.int8) for branch in forbidden)
    if isinstance(space, spaces.Discrete):
        return allowed[0]
    return (None, allowed) if isinstance(space, spaces.Tuple) else allowed


def _read_action(action: Any, spec: ActionSpec) -> ActionTuple | None:
    """One agent's action as a row, or None if it does not fit."""
    try:
        if spec.continuous_size and spec.discrete_size:
            values, choices = action
        else:
            values, choices = ((), action) if spec.discrete_size else (action, ())
        continuous = np.asarray(values, np.float32).reshape(1, spec.continuous_size)
        discrete = np.asarray(choices, np.float64).reshape(1, spec.discrete_size)
    except (TypeError, ValueError):
        return None
    is_choice = (discrete >= 0) & (discrete < spec.discrete_branches) & (discrete % 1 == 0)
    fits = is_choice.all() and np.isfinite(continuous).all()
    return ActionTuple(continuous, discrete) if fits else None
