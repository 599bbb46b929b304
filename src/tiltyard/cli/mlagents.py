"""`mlagents-learn` and `mlagents-run-experiment`: other names for `tiltyard train`."""

from argparse import ArgumentParser
from functools import partial

from tiltyard.cli.commands import train
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command


def learn_parser() -> ArgumentParser:
    parser = ArgumentParser(description="Train a Unity game with Tiltyard.")
    train.add_arguments(parser)
    return parser


@guarding_output
def learn() -> int:
    return run_command(partial(train.run, auto=False), learn_parser().parse_args())


@guarding_output
def run_experiment() -> int:
    parser = ArgumentParser(description="Train with Tiltyard, taking every setting from one file.")
    train.add_arguments(parser)
    args = parser.parse_args()
    if args.config is None:
        parser.error("a config file is required")
    return run_command(train.run, args)
