"""`tiltyard analytics`: summarise what the runs in a results folder have trained."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

import tiltyard
from tiltyard.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results_dir", metavar="RESULTS_DIR", help="the folder that holds runs")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: Namespace) -> int:

    summary = tiltyard.analytics(args.results_dir)
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        for line in _lines(summary):
            print(printable(line).replace("\n", r"\n"))  # a sensor's name stays on its own line
    return 0


def _lines(summary: Mapping[str, Any]) -> Iterator[str]:
    for key, value in summary.items():
        label = key.replace("_", " ").capitalize()
        if isinstance(value, int):
            yield f"{label}: {value}"
        elif value:
            yield from ("", label)
            yield from (f"{runs:>6}  {name}" for name, runs in value.items())
