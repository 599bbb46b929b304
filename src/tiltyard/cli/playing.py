"""What the commands that play models share: which model, in which game, and their output."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from tiltyard.cli.flags import borrow_flag, typed_flags
from tiltyard.config.flags import FLAGS

_BORROWED = ("results_dir", "debug")
_GAME_SECTIONS = (("env_settings",), ("engine_settings",))
_FOR_TRAINING_ONLY = ("collectors", "env_workers", "on_nan", "send_analytics")
_HELP = {"env": "a Unity build, game:NAME, gym:ID or pettingzoo:MODULE"}


def add_playing_arguments(parser: ArgumentParser, *, episodes: int, own: str = "") -> None:
    """Add the shared arguments, except the training flag `own`, which the command defines."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, an .onnx file, a checkpoint or MODULE:FUNCTION")
    add("--behavior", metavar="NAME", help="the one that counts, if the game has several")
    add_episode_arguments(parser, episodes=episodes)
    add_game_arguments(parser, own)


def add_episode_arguments(parser: ArgumentParser, *, episodes: int) -> None:
    add = parser.add_argument
    add(
        "--episodes",
        type=int,
        default=episodes,
        metavar="N",
        help="how many (default: %(default)s)",
    )
    add(
        "--best",
        action="store_true",
        help="play the run's best models even if no play-off chose them",
    )
    add("--deterministic", action="store_true", help=FLAGS["deterministic"].help)


def add_scoring_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--max-decisions",
        type=int,
        default=10_000,
        metavar="N",
        help="cut an episode that lasts this long (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON, and nothing else on standard output")


def add_game_arguments(parser: ArgumentParser, *own: str) -> None:
    group = parser.add_argument_group(
        "the game", "A run is played in the game that it was trained in, and a file in the Editor."
    )
    group.add_argument("--editor", action="store_true", help="play a run in the Editor instead")
    for flag in FLAGS.values():
        is_wanted = flag.name in _BORROWED or flag.keys[:1] in _GAME_SECTIONS
        if is_wanted and flag.name not in (*own, *_FOR_TRAINING_ONLY):
            borrow_flag(group.add_argument, flag.name, _HELP.get(flag.name))


def playing_options(args: Namespace) -> dict[str, Any]:
    chosen = {name: getattr(args, name) for name in ("episodes", "behavior", "best", "editor")}
    return chosen | typed_flags(args)


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Send whatever a game prints to stderr, from this process or from a child process."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
