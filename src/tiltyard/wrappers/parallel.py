"""A whole Unity scene as a PettingZoo `ParallelEnv`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from gymnasium import Space
from gymnasium.error import ResetNeeded
from pettingzoo import ParallelEnv

from tiltyard.envs.environment import Steps
from tiltyard.errors import GameError
from tiltyard.wrappers.finished import FinishedAgents
from tiltyard.wrappers.game_handle import Build, GameHandle, LaunchOptions, closed_on_error
from tiltyard.wrappers.spaces import Spaces

ByAgent = dict[str, Any]


@dataclass
class _Agent:
    name: str
    behavior: str
    steps: Steps  # which holds its latest row
    row: int


class UnityParallelEnv(ParallelEnv):  # type: ignore[misc]  # PettingZoo ships no types
    """Every agent of the build at `path`, or else of the Editor, for one episode each.

    A step lasts until some agent decides or ends. `info["deciding"]` says whose actions count.
    PettingZoo lets nobody return, so an agent whose episode has ended idles until the next reset.
    """

    def __init__(self, path: Build = None, **launch: Unpack[LaunchOptions]) -> None:
        self.metadata = {"name": "unity", "render_modes": []}
        self.render_mode = None
        self.possible_agents: list[str] = []
        self.agents: list[str] = []
        self._spaces: dict[str, Spaces] = {}  # by name, so that each agent's are seeded apart
        self._report: Mapping[str, Steps] = {}
        with closed_on_error(GameHandle(path, **launch)) as self._game:
            self._begin()

    def observation_space(self, agent: str) -> Space[Any]:
        return self._spaces[agent].observation

    def action_space(self, agent: str) -> Space[Any]:
        return self._spaces[agent].action

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """`seed` relaunches the build. `options` are environment parameters."""
        self._game.reset(seed, options)
        self._begin()
        self.agents = [agent.name for agent in self._live.values()]
        observations, *_, infos = self._results([], set())
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise ResetNeeded("No episode is under way. Call reset() first.")
        self._send(actions)
        acted = set(self.agents)
        for report in self._game.reports("a live agent"):
            self._report = report
            ended = self._note_ends()
            if self._live:  # or else the episode is over, and newcomers belong to the next
                self._note_decisions()
            if ended or any(map(self._is_fresh, self._live.values())):
                break
        self.agents = [agent.name for agent in self._live.values()]
        return self._results(ended, acted)

    def close(self) -> None:
        self._game.close()

    def _begin(self) -> None:
        self._live: dict[int, _Agent] = {}  # by Unity's id
        self._finished = FinishedAgents()
        self._counts: Counter[str] = Counter()
        for report in self._game.reports("any agent"):
            self._report = report
            self._note_decisions()
            if self._live:
                break

    def _note_ends(self) -> list[_Agent]:
        ended = []
        for behavior, steps in self._report.items():
            for row, agent_id in enumerate(steps.agent_id[: steps.ended].tolist()):
                if agent := self._live.pop(agent_id, None):
                    agent.steps, agent.row = steps, row
                    ended.append(agent)
                if agent or agent_id in self._finished:
                    self._finished.note_end(agent_id, _prefix(behavior, steps, row))
        return ended

    def _note_decisions(self) -> None:
        for behavior, steps in self._report.items():
            newcomers = {}
            for row, agent_id in enumerate(steps.agent_id[steps.ended :].tolist(), steps.ended):
                if agent := self._live.get(agent_id):
                    agent.steps, agent.row = steps, row
                elif agent_id in self._finished:
                    self._finished.note_decision(agent_id)
                else:
                    newcomers[agent_id] = row
            for agent_id, row in sorted(newcomers.items()):
                self._admit(agent_id, behavior, steps, row)

    def _admit(self, agent_id: int, behavior: str, steps: Steps, row: int) -> None:
        prefix = _prefix(behavior, steps, row)
        if self._finished.take_in(agent_id, prefix):
            return
        name = f"{prefix}_{self._counts[prefix]}"
        self._counts[prefix] += 1
        self._live[agent_id] = _Agent(name, behavior, steps, row)
        if name not in self._spaces:
            self._spaces[name] = Spaces(self._game.specs[behavior])
            self.possible_agents.append(name)

    def _is_fresh(self, agent: _Agent) -> bool:
        return agent.steps is self._report.get(agent.behavior)

    def _send(self, actions: ByAgent) -> None:
        specs = self._game.specs
        answers = {
            name: each.idle_actions(specs[name].actions) for name, each in self._report.items()
        }
        for agent in filter(self._is_fresh, self._live.values()):
            if agent.name not in actions:
                raise GameError(f"{agent.name} is deciding, and has no action. Give it one.")
            given = self._spaces[agent.name].read_actions(actions[agent.name])
            answer, row = answers[agent.behavior], agent.row - agent.steps.ended
            answer.continuous[row], answer.discrete[row] = given.continuous[0], given.discrete[0]
        self._game.send(answers)

    def _results(
        self, ended: list[_Agent], acted: set[str]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminations, truncations, infos = {}, {}, {}, {}, {}
        for agent in (*ended, *self._live.values()):
            name, steps, row = agent.name, agent.steps, agent.row
            is_fresh, has_ended = self._is_fresh(agent), row < steps.ended
            observations[name] = self._spaces[name].observe(steps, row)
            rewards[name] = float(steps.total_reward[row]) if is_fresh and name in acted else 0.0
            terminations[name] = bool(steps.terminated[row])
            truncations[name] = has_ended and not terminations[name]
            infos[name] = {
                **self._spaces[name].info(steps, row),
                "deciding": is_fresh and not has_ended,
                "behavior": agent.behavior,
                "team": int(steps.teams[row]),
                "group": 0 if steps.group_id is None else int(steps.group_id[row]),
            }
        return observations, rewards, terminations, truncations, infos


def _prefix(behavior: str, steps: Steps, row: int) -> str:
    return f"{behavior}_team{team}" if (team := steps.teams[row]) else behavior
