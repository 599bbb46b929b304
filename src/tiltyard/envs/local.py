"""Environments that run in this process, opened by name: `game:ball`, `gym:CartPole-v1`."""

from collections.abc import Sequence

from tiltyard.config.game_names import has_copies
from tiltyard.envs.environment import Environment
from tiltyard.envs.options import parse_options
from tiltyard.envs.sampling import Among
from tiltyard.errors import ConfigError


def rendering_options(name: str) -> tuple[str, ...]:
    """What an environment must be opened with to give pictures. Built-in games always can."""
    return ("render_mode=rgb_array",) if has_copies(name) else ()


def open_local(
    name: str, options: Sequence[str] = (), *, copies: int = 1, seed: int = 0, among: Among = None
) -> Environment:
    """Open `copies` of an environment as one. `options` are `key=value` words."""
    kind, _, target = name.partition(":")
    # Imported late, so that each kind loads only its own libraries.
    if kind == "game":
        from tiltyard.envs.games.catalog import open_game

        return open_game(target, parse_options(options), copies=copies, seed=seed)
    if kind == "gym":
        from tiltyard.envs.gymnasium.opening import open_registered

        return open_registered(
            target, parse_options(options), copies=copies, seed=seed, among=among
        )
    if kind == "pettingzoo":
        from tiltyard.envs.pettingzoo.modules import open_module

        return open_module(target, parse_options(options), copies=copies, seed=seed, among=among)
    raise ConfigError(
        f"{name!r} is not an in-process environment. Use pettingzoo:MODULE, game:NAME or gym:ID."
    )
