"""The loop in which policies play without learning."""

from collections.abc import Callable, Iterator
from itertools import count
from numbers import Integral

from tiltyard.acting.policy import AnyPolicy, PolicyRunner
from tiltyard.envs.environment import Actions, Environment, Tick
from tiltyard.errors import ConfigError
from tiltyard.specs import BehaviorSpec

PolicyFor = Callable[[str, BehaviorSpec], AnyPolicy]

PATIENCE = 10_000  # ticks, for a behavior to turn up


def require_episodes(episodes: int) -> None:
    if not isinstance(episodes, Integral) or episodes < 1:
        raise ConfigError(f"--episodes must be a whole number, 1 or more, not {episodes!r}.")


def play(
    environment: Environment, policy_for: PolicyFor, required: str | None = None
) -> Iterator[tuple[Tick, dict[str, Actions]]]:
    """Each tick, and the actions that are about to answer it, for as long as the caller asks.

    Every behavior plays. If the one that is `required` never turns up, that is an error.
    """
    runners: dict[str, PolicyRunner] = {}
    environment.reset()
    for ticks in count():
        tick = environment.receive()
        if required not in (None, *environment.specs) and ticks > PATIENCE:
            raise ConfigError(
                f"The game has not shown a behavior {required!r}. "
                f"Choose one with --behavior: {', '.join(environment.specs)}."
            )
        for player in tick.lost_players:
            for runner in runners.values():
                runner.agents.remove(player)
        chosen = {}
        for name, steps in tick.steps.items():
            if name not in runners:
                runners[name] = PolicyRunner(policy_for(name, environment.specs[name]))
            if actions := runners[name].answer(steps)[0]:
                chosen[name] = actions
        yield tick, chosen
        environment.send(chosen)
