"""`tiltyard demo`."""

from argparse import ArgumentParser, Namespace

import tiltyard


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--results-dir", default="results", metavar="FOLDER", help="where the run is saved"
    )


def run(args: Namespace) -> int:
    tiltyard.demo(args.results_dir)
    return 0
