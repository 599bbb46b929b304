"""`tiltyard watch`: a live page about a run, while its newest weights play."""

import sys
from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import typed_flags
from tiltyard.cli.playing import add_game_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="RUN", help="a run's id or folder (default: list all runs)")
    add("--port", type=int, default=0, help="of the page, on 127.0.0.1 (default: a free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--no-play", action="store_true", help="serve the page without starting the game")
    add_game_arguments(parser, "num_envs")


def run(args: Namespace) -> int:
    browser = sys.stdout.isatty() and not args.no_browser
    own = {"port": args.port, "play": not args.no_play, "editor": args.editor, "browser": browser}
    tiltyard.watch(args.name, **own, **typed_flags(args))
    return 0
