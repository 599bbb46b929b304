"""The arguments that the benchmarks have in common."""

import argparse
import math
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from .workload import BENCHMARKS

BUILD = BENCHMARKS.parent / "build"


class Parser(argparse.ArgumentParser):
    """`parts` are what can be chosen to run. With none, all are. `groups` name several each."""

    def __init__(
        self,
        name: str,
        description: str | None,
        parts: Collection[str],
        groups: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        super().__init__(description=description)
        self._parts, self._groups = parts, groups or {}
        meaning = f"default: {' '.join(parts)}" + (
            f"; groups: {' '.join(groups)}" if groups else ""
        )
        self.add_argument("parts", nargs="*", metavar="PART", help=meaning)
        self.add_argument(
            "--scale",
            type=_factor,
            default=1.0,
            metavar="FACTOR",
            help="multiply every run's length: by a little, to try the set-up",
        )
        self.add_argument(
            "--json",
            type=Path,
            default=BUILD / f"{name}.json",
            metavar="FILE",
            help=f"for every run's figures, with the tables beside it (default: build/{name}.json)",
        )

    def add_count(self, flag: str, default: int, meaning: str) -> None:
        meaning += " (default: %(default)s)"
        self.add_argument(flag, type=count, default=default, metavar="N", help=meaning)

    def add_upstream_python(self) -> None:
        meaning = "a Python that has mlagents (default: install one in build/upstream)"
        self.add_argument("--upstream-python", type=Path, metavar="PATH", help=meaning)

    def parse(self) -> argparse.Namespace:
        args = self.parse_intermixed_args()
        args.parts = [part for name in args.parts for part in self._groups.get(name, [name])]
        if unknown := [name for name in args.parts if name not in self._parts]:
            self.error(f"there is no part {unknown[0]!r}; choose from {', '.join(self._parts)}")
        if sys.platform != "linux":
            self.error("this needs Linux, for its memory figures and to start its player")
        args.parts = [name for name in self._parts if name in args.parts or not args.parts]
        return args


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _factor(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
