"""Whether a game's `vector_entry_point` may stand in for its separate copies.

Nothing in Gymnasium promises that. ALE's shrinks and stacks the frames, and clips the rewards.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Actions, Environment, Tick
from tiltyard.envs.gymnasium.registry import MODE, VECTOR
from tiltyard.envs.opening import open_environment
from tiltyard.envs.random_play import RandomPlay
from tiltyard.specs import BehaviorSpec

# Several episodes show whether it resets as it declares. The rows reach the usual time limits.
_EPISODES, _ROWS = 3, 1_010


class VectorStandIn:
    """The game's vector form, until it gets an environment parameter, as from `tiltyard set`.

    Those are reset options, which one that resets itself cannot take. Separate copies take over.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._game = open_environment(_as_vector(settings), None)
        self._is_vector, self._is_replaced = True, False

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._game.specs

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        if not (parameters and self._is_vector):
            self._game.set_parameters(parameters)
            return
        self._game.close()
        self._game = open_environment(self._settings, None)
        self._is_vector, self._is_replaced = False, True
        self._game.set_parameters(parameters)
        self._game.reset()

    def reset(self) -> None:
        self._game.reset()

    def receive(self) -> Tick:
        tick, is_replaced, self._is_replaced = self._game.receive(), self._is_replaced, False
        return replace(tick, lost_players=[0]) if is_replaced else tick

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._game.send(actions)

    def close(self) -> None:
        self._game.close()


def _as_vector(settings: Settings) -> Settings:
    arguments = *(settings.env_settings.env_args or ()), f"{MODE}={VECTOR}"
    return settings.replacing("env_settings", env_args=arguments)


def has_same_vector(alone: Settings) -> bool:
    """`alone` has one copy. Both forms must give the same steps for the same seed and actions."""
    env = alone.env_settings
    is_chosen = any(word.startswith(f"{MODE}=") for word in env.env_args or ())
    if is_chosen or alone.environment_parameters or not str(env.env_path).startswith("gym:"):
        return False
    with (
        suppress(Exception),  # it has none, or that one lacks an option or a package
        closing(open_environment(_as_vector(alone), None)) as vector,
        closing(open_environment(alone, None)) as single,
    ):
        if vector.specs != single.specs:
            return False
        vector.reset()
        single.reset()
        pairs = islice(zip(_values(vector), _values(single), strict=True), _ROWS)
        return all(_are_close(*each) for each in pairs)
    return False


def _values(game: Environment) -> Iterator[dict[str, Any]]:
    """Row by row, since an episode's end and the next one's start may or may not share a tick."""
    episodes = 0
    for tick in RandomPlay(game):
        (steps,) = tick.steps.values()
        for row in range(len(steps)):
            has_ended = row < steps.ended
            values = {f"obs_{i}": each[row] for i, each in enumerate(steps.observations)}
            values["outcome"] = [steps.reward[row], steps.terminated[row], has_ended]
            if has_ended:
                values |= {f"stat {each.name}": each.value for each in tick.stats}
            elif steps.action_mask is not None:
                values["mask"] = steps.action_mask[row]
            yield values
            if (episodes := episodes + has_ended) == _EPISODES:
                return


def _are_close(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return one.keys() == other.keys() and all(
        np.allclose(one[key], other[key], rtol=1e-4, atol=1e-5) for key in one
    )
