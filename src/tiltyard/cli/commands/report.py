"""`tiltyard report`: one HTML page about some runs."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import add_results_dir
from tiltyard.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="the id or folder of a run or a search, or a whole results folder",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="where the page goes; by default report.html, in the run's folder or beside the runs",
    )
    add_results_dir(parser)


def run(args: Namespace) -> int:

    page = tiltyard.report(*args.runs, output=args.output, results_dir=args.results_dir)
    print(printable(str(page)))
    return 0
