"""`grimsearch`: search over the values that a grimagents file lists."""

import logging
import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from tiltyard.cli.grim.arguments import own_parser, parse
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command
from tiltyard.console import console

logger = logging.getLogger(__name__)


@guarding_output
def main(argv: Sequence[str] | None = None) -> int:
    parser, argv = _parser(), sys.argv[1:] if argv is None else argv
    args = parse(parser, argv)
    if not argv:
        parser.print_help()
        return 0
    if args.edit_config is not None:
        return run_command(_edit, args)
    if args.config is None:
        parser.error("a JSON config file is required. --edit-config FILE makes one")
    return run_command(_search, args)


def _parser() -> ArgumentParser:
    parser = own_parser("grimsearch", "Search for settings: over a grid, unless told otherwise.")
    add = parser.add_argument
    add("--edit-config", metavar="FILE", help="open a grimagents file, giving it a search section")
    add("--search-count", action="store_true", help="print the number of points in the grid")
    add("--export-index", type=_count, metavar="I", help="write that point to search_config.yaml")
    add("--resume", type=_count, metavar="I", help="start the grid at this point, counted from 0")
    add("--random", "-r", type=_count, metavar="N", help="run N random trials")
    add(
        *("--bayesian", "-b"),
        type=_count,
        nargs=2,
        metavar=("E", "O"),
        help="run E random trials, then O guided ones",
    )
    add("--bayes-save", "-s", action="store_true", help="log a Bayesian search's results")
    add("--bayes-load", "-l", action="store_true", help="learn from the logs of earlier ones")
    add("--parallel", action="store_true", help=SUPPRESS)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)


def _edit(args: Namespace) -> int:
    from tiltyard.cli.grim.editing import edit_options

    edit_options(args.edit_config, with_search=True)
    return 0


def _search(args: Namespace) -> int:
    from tiltyard.cli.grim.records import keeping_log
    from tiltyard.cli.grim.searches import Searches
    from tiltyard.config.legacy.grimagents import read_options

    options = read_options(Path(args.config), args.flags)
    args.debug, log_name = options.flags.get("debug"), options.flags.pop("log_filename", None)
    if args.parallel:  # each trial keeps a trainer and a game busy
        options.flags.setdefault("jobs", max((os.cpu_count() or 1) // 2, 2))
    searches = Searches(options)
    if args.search_count:
        print(searches.grid_size())
    elif args.export_index is not None:
        searches.export(args.export_index)
    else:
        with console(bool(args.debug)), keeping_log(log_name):
            _warn_of_unused(args)
            if args.random is not None:
                searches.random(args.random)
            elif args.bayesian:
                searches.bayesian(*args.bayesian, save=args.bayes_save, load=args.bayes_load)
            else:
                searches.grid(args.resume or 0)
    return 0


def _warn_of_unused(args: Namespace) -> None:
    is_bayesian = args.bayesian and args.random is None
    if (args.bayes_save or args.bayes_load) and not is_bayesian:
        logger.warning("--bayes-save and --bayes-load have an effect only in a Bayesian search.")
    if args.resume is not None and (args.bayesian or args.random is not None):
        logger.warning("--resume is for a grid. Any unfinished search carries on without it.")
