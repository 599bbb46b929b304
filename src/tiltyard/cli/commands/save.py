"""`tiltyard save`: have a running run write a checkpoint now."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import add_results_dir
from tiltyard.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run_id", metavar="RUN", help="the id or folder of a run, seeds or a search"
    )
    add_results_dir(parser)


def run(args: Namespace) -> int:
    for model in tiltyard.save(args.run_id, results_dir=args.results_dir):
        print(printable(str(model)))
    return 0
