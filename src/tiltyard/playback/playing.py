"""The loop in which policies play without learning."""

import logging
from collections.abc import Callable, Iterator
from itertools import count
from numbers import Integral
from typing import Protocol, runtime_checkable

from tiltyard.acting.policy import AnyPolicy, PolicyRunner
from tiltyard.acting.scripts import Script
from tiltyard.envs.environment import Actions, Environment, Steps, Tick
from tiltyard.errors import ConfigError
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

PATIENCE = 10_000  # ticks, for a behavior to turn up or an episode to end
MAX_DECISIONS = 10_000  # in an episode that is scored
_ENDLESS = 5  # episodes that reach it


@runtime_checkable
class Runner(Protocol):
    """Answers for one behavior, and keeps its agents' memories."""

    def answer(self, steps: Steps) -> Actions | None: ...

    def forget(self, player: int | None) -> None: ...


PolicyFor = Callable[[str, BehaviorSpec], AnyPolicy | Script | Runner]


class OnePolicy:
    def __init__(self, policy: AnyPolicy | Script) -> None:
        self._runner = PolicyRunner(policy)

    def answer(self, steps: Steps) -> Actions | None:
        return self._runner.answer(steps)[0]

    def forget(self, player: int | None) -> None:
        self._runner.agents.remove(player)


def as_runner(player: AnyPolicy | Script | Runner) -> Runner:
    return player if isinstance(player, Runner) else OnePolicy(player)


def require_episodes(episodes: int, max_decisions: int = MAX_DECISIONS) -> None:
    for flag, value in (("--episodes", episodes), ("--max-decisions", max_decisions)):
        if not isinstance(value, Integral) or value < 1:
            raise ConfigError(f"{flag} must be a whole number, 1 or more, not {value!r}.")


def is_endless(capped: int, episodes: int) -> bool:
    """Whether so many episodes have reached the cap that more would only take long."""
    return capped >= _ENDLESS and 2 * capped > episodes


def play(
    environment: Environment,
    policy_for: PolicyFor,
    required: str | None = None,
    *,
    warns: bool = False,
) -> Iterator[tuple[Tick, dict[str, Actions]]]:
    """Each tick, and the actions that are about to answer it, for as long as the caller asks.

    Every behavior plays. If the one that is `required` never turns up, that is an error. It
    `warns` of long episodes, for a caller that does not cap them.
    """
    runners: dict[str, Runner] = {}
    long_episodes = _LongEpisodes()
    environment.reset()
    for ticks in count():
        tick = environment.receive()
        if required not in (None, *environment.specs) and ticks > PATIENCE:
            raise ConfigError(
                f"The game has not shown a behavior {required!r}. "
                f"Choose one with --behavior: {', '.join(environment.specs)}."
            )
        if warns:
            long_episodes.see(tick, ticks)
        for player in tick.lost_players:
            for runner in runners.values():
                runner.forget(player)
        chosen = {}
        for name, steps in tick.steps.items():
            if name not in runners:
                runners[name] = as_runner(policy_for(name, environment.specs[name]))
            if actions := runners[name].answer(steps):
                chosen[name] = actions
        yield tick, chosen
        environment.send(chosen)


class _LongEpisodes:
    """Warns once of an episode that may never end, as when a policy loops with no time limit."""

    def __init__(self) -> None:
        self._watched: dict[str, set[int]] = {}  # agents whose episodes have not ended since
        self._has_warned = False

    def see(self, tick: Tick, number: int) -> None:
        if tick.lost_players:
            self._watched.clear()
        for name, steps in tick.steps.items():
            if steps.ended and (agents := self._watched.get(name)):
                agents.difference_update(steps.agent_id[: steps.ended].tolist())
        if number % PATIENCE or self._has_warned:
            return
        if names := [name for name, agents in self._watched.items() if agents]:
            self._has_warned = True
            logger.warning(
                "An episode of %s has not ended in %s steps of the game, and perhaps never will. "
                "Ctrl-C keeps the episodes so far. To limit them, set the agent's Max Step in "
                "Unity, or add --env-args max_episode_steps=1000 for Gymnasium.",
                *(", ".join(names), f"{PATIENCE:,}"),
            )
        self._watched = {
            name: set(steps.agent_id[steps.ended :].tolist()) for name, steps in tick.steps.items()
        }
