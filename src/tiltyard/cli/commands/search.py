"""`tiltyard search`."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import add_train_flags, typed_flags


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("search")
    group.add_argument(
        "--method", choices=("grid", "random", "bayesian"), help="in place of the config's"
    )
    group.add_argument("--trials", type=int, metavar="N", help="in place of the config's")
    add_train_flags(parser)


def run(args: Namespace) -> int:
    tiltyard.search(args.config, method=args.method, trials=args.trials, **typed_flags(args))
    return 0
