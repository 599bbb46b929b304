"""`tiltyard record`: play a trained model, and save its episodes as a demonstration."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.playing import add_playing_arguments, playing_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="the .demo file to write")
    add("--force", action="store_true", help="overwrite FILE")
    add_playing_arguments(parser, episodes=10)


def run(args: Namespace) -> int:
    tiltyard.record(args.model, args.output, **playing_options(args))
    return 0
