"""`tiltyard set`: change a running run."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

import tiltyard
from tiltyard.cli.flags import add_results_dir
from tiltyard.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN", help="the id or folder of a run, or of seeds")
    parser.add_argument(
        "changes",
        nargs="+",
        type=_pair,
        metavar="KEY=VALUE",
        help="max_steps, time_limit, lesson, or an environment parameter's name",
    )
    add_results_dir(parser)


def run(args: Namespace) -> int:
    for line in tiltyard.change(args.run_id, dict(args.changes), results_dir=args.results_dir):
        print(printable(line))
    return 0


def _pair(text: str) -> tuple[str, str]:
    key, _, value = (each.strip() for each in text.partition("="))
    if not (key and value):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, as in max_steps=2e6")
    return key, value
