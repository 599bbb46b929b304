"""`tiltyard stop`: have a running run save and end."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import add_results_dir


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run_id", metavar="RUN", help="the id or folder of a run, seeds or a search"
    )
    add_results_dir(parser)


def run(args: Namespace) -> int:
    tiltyard.stop(args.run_id, results_dir=args.results_dir)
    return 0
