"""What a built-in game must define, and the adapter that makes an `Environment` of it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Steps, Tick, merge
from tiltyard.envs.rendering import Frame, VideoFrames
from tiltyard.envs.sampling import ParameterDraws
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

Agents = NDArray[np.intp]  # indices into a game's arrays
Parameters = Mapping[str, NDArray[np.float64]]  # one value for each starting agent
Observations = tuple[NDArray[Any], ...]  # [agents, *shape] for each sensor
Rewards = NDArray[np.float32]  # [agents]
StepResult = tuple[Rewards, NDArray[np.bool_]]  # [agents] reward, terminated
# Draws an arena from its agents' observations. With rewards, this is how their episode ended.
Painter = Callable[[Observations, Rewards | None], Frame]


class Game(ABC):
    """Rules for many agents at once. Keyword-only constructor arguments are the user's options.

    Each run of `len(teams)` agents shares an arena. An agent whose episode ends sits out until the
    rest of its arena have finished, and then they all start together.

    Returned arrays are handed on to the trainer, so a game must not write to them again.
    """

    behavior: ClassVar[str]
    spec: ClassVar[BehaviorSpec]
    parameters: ClassVar[Mapping[str, float]] = {}  # environment parameters, with their defaults
    teams: ClassVar[tuple[int, ...]] = (0,)  # of the agents in one arena
    time_limit: int  # decisions after which an episode is truncated

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        self.agents = agents
        self.rng = rng

    @abstractmethod
    def start(self, who: Agents, parameters: Parameters) -> None:
        """Begin a new episode for these agents."""

    @abstractmethod
    def step(self, actions: Actions) -> StepResult:
        """Advance by one decision. Agents that sit out act with zeros, and are not reported."""

    @abstractmethod
    def observe(self) -> Observations:
        """What every agent sees now."""

    def action_mask(self) -> NDArray[np.bool_] | None:
        """The choices open to every agent now."""
        return None

    def group_reward(self) -> Rewards | None:
        """What the last decision earned each agent's team in its arena. None means no groups."""
        return None


class GameEnvironment:
    """Runs a `Game`: keeps time, restarts finished episodes and draws their parameters."""

    def __init__(self, game: Game, seed: int, painter: Painter | None = None) -> None:
        self.specs: Mapping[str, BehaviorSpec] = {game.behavior: game.spec}
        self._game, self._painter = game, painter
        self._draws = ParameterDraws(seed)
        self._ignored: set[str] = set()
        self._everyone = np.arange(game.agents, dtype=np.int64)
        self._playing = np.ones(game.agents, np.bool_)
        arena, slot = np.divmod(self._everyone, len(game.teams))
        team = np.array(game.teams, np.int64)[slot]
        self._team = team if team.any() else None
        self._group = 1 + arena * len(game.teams) + team
        self._time = 0
        self._after_step: Callable[[], object] = tuple
        self._deadline = np.zeros(game.agents, np.int64)
        self._steps: Steps
        self._final_steps: Steps | None = None  # set if the first arena has just finished

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        known = self._game.parameters
        for name in sorted(parameters.keys() - known.keys() - self._ignored):
            self._ignored.add(name)
            logger.warning(
                "%s has no environment parameter %r, so it is ignored. It has: %s.",
                self._game.behavior,
                name,
                ", ".join(known) or "none",
            )
        self._draws.update({name: parameters[name] for name in known if name in parameters})

    def reset(self) -> None:
        self._final_steps = None
        self._steps = self._start(self._everyone, np.zeros(self._game.agents, np.float32))

    def receive(self) -> Tick:
        return Tick({self._game.behavior: self._steps})

    def send(self, actions: Mapping[str, Actions]) -> None:
        game = self._game
        reward, terminated = game.step(self._for_everyone(actions[game.behavior]))
        self._after_step()
        self._time += 1
        self._final_steps = None
        last = steps = self._make_steps(reward, terminated, game.group_reward())
        (ended,) = ((terminated | (self._deadline == self._time)) & self._playing).nonzero()
        if len(ended):
            self._playing[ended] = False
            size = len(game.teams)
            (finished,) = (~self._playing.reshape(-1, size).any(axis=1)).repeat(size).nonzero()
            if len(finished):
                self._final_steps = last if finished[0] == 0 else None
                steps = self._start(finished, reward)
        if np.count_nonzero(self._playing) < game.agents:
            steps = steps.take(np.flatnonzero(self._playing))
        self._steps = merge([last.take(ended, ended=len(ended)), steps]) if len(ended) else steps

    def render(self) -> VideoFrames:
        """Draw the first arena. If an episode just ended, its last frame comes first."""
        if self._painter is None or self._final_steps is None:
            return self.render_agent(0)
        last = self._final_steps.take(self._everyone[: len(self._game.teams)])
        return [self._painter(last.observations, last.total_reward), *self.render_agent(0)]

    def render_agent(self, agent: int) -> VideoFrames:
        if self._painter is None:
            return []
        arena = self._everyone.reshape(-1, size := len(self._game.teams))[agent // size]
        return [self._painter(tuple(sensor[arena] for sensor in self._game.observe()), None)]

    def after_each_step(self, call: Callable[[], None]) -> None:
        self._after_step = call

    def close(self) -> None:
        """Do nothing, since a game holds only arrays."""

    def _for_everyone(self, actions: Actions) -> Actions:
        agents, spec = self._game.agents, self._game.spec.actions
        if len(actions.discrete) == agents:
            return actions
        padded = Actions(
            np.zeros((agents, spec.continuous), np.float32),
            np.zeros((agents, len(spec.branches)), np.int64),
        )
        padded.continuous[self._playing] = actions.continuous
        padded.discrete[self._playing] = actions.discrete
        return padded

    def _start(self, who: Agents, reward: Rewards) -> Steps:
        """Begin new episodes for `who`, zeroing their rewards, and return every agent's row."""
        game = self._game
        defaults = {name: np.full(len(who), value) for name, value in game.parameters.items()}
        game.start(who, defaults | self._draws.draw(len(who)))
        self._deadline[who] = self._time + game.time_limit
        self._playing[who] = True
        group_reward = game.group_reward()
        return self._make_steps(
            _cleared(reward, who),
            np.zeros(game.agents, np.bool_),
            None if group_reward is None else _cleared(group_reward, who),
        )

    def _make_steps(
        self, reward: Rewards, terminated: NDArray[np.bool_], group_reward: Rewards | None
    ) -> Steps:
        return Steps(
            0,
            self._everyone,
            self._game.observe(),
            reward,
            terminated,
            self._game.action_mask(),
            self._team,
            None if group_reward is None else self._group,
            group_reward,
        )


def _cleared(rewards: Rewards, who: Agents) -> Rewards:
    rewards = rewards.copy()
    rewards[who] = 0
    return rewards
