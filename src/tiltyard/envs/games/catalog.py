"""The built-in games by name."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tiltyard.config.files.source_lines import did_you_mean
from tiltyard.envs.games.ball import Ball
from tiltyard.envs.games.corridor import Corridor
from tiltyard.envs.games.duel import Duel
from tiltyard.envs.games.entities import Entities
from tiltyard.envs.games.game import Game, GameEnvironment
from tiltyard.envs.games.grid import Grid
from tiltyard.envs.games.maze import Maze
from tiltyard.envs.games.pictures import paint
from tiltyard.envs.games.rescue import Rescue
from tiltyard.errors import ConfigError

GAMES: Mapping[str, type[Game]] = {
    "ball": Ball,
    "grid": Grid,
    "corridor": Corridor,
    "entities": Entities,
    "rescue": Rescue,
    "duel": Duel,
    "maze": Maze,
}
DEFAULT_AGENTS = 12
LARGEST_SIZE = 100_000  # of any option, and of all copies' agents together


def open_game(name: str, options: Mapping[str, Any], *, copies: int, seed: int) -> GameEnvironment:
    if name not in GAMES:
        raise ConfigError(
            f"There is no built-in game {name!r}.{did_you_mean(name, GAMES)} "
            f"The games are: {', '.join(GAMES)}."
        )
    _check_options(name, options)
    rules = dict(options)
    agents = rules.pop("agents", DEFAULT_AGENTS) * copies
    if agents > LARGEST_SIZE:
        raise ConfigError(
            f"game:{name} would have {agents:,} agents in its {copies:,} copies, and the limit is "
            f"{LARGEST_SIZE:,}. Lower agents, --num-envs or --num-areas."
        )
    game = GAMES[name](agents, np.random.default_rng(seed), **rules)
    return GameEnvironment(game, seed, partial(paint, name))


def _check_options(name: str, options: Mapping[str, Any]) -> None:
    known = ["agents", *inspect.getfullargspec(GAMES[name]).kwonlyargs]
    for key, value in options.items():
        if key not in known:
            raise ConfigError(
                f"game:{name} has no option {key!r}.{did_you_mean(key, known)} "
                f"Its options are: {', '.join(known)}."
            )
        if type(value) is not int or value < 1:
            raise ConfigError(f"game:{name} needs a whole number above 0 for {key}, not {value!r}.")
        if value > LARGEST_SIZE:
            raise ConfigError(f"game:{name} takes at most {LARGEST_SIZE:,} for {key}. Lower it.")
    size = len(GAMES[name].teams)
    if spare := options.get("agents", DEFAULT_AGENTS) % size:
        raise ConfigError(
            f"game:{name} puts {size} agents in each arena, so agents must be a multiple of "
            f"{size}. Use agents={options['agents'] + size - spare}."
        )
