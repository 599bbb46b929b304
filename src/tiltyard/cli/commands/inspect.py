"""`tiltyard inspect`: describe a demonstration, a model or a checkpoint."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

import tiltyard


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .demo, .onnx or .pt file")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: Namespace) -> int:
    facts = tiltyard.inspect(args.file)
    text = json.dumps(facts, indent=2) if args.json else "\n".join(_lines(facts))
    sys.stdout.write(text + "\n")
    return 0


def _lines(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """Format facts as lines. Names from the file are escaped, so none can steer the terminal."""
    for key, value in facts.items():
        label = f"{indent}{_plain(key)}:"
        if isinstance(value, Mapping):
            yield label
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and any(isinstance(each, str | Mapping) for each in value):
            yield label
            yield from (f"{indent}  - {_plain(each)}" for each in value)
        else:
            yield f"{label} {_plain(value)}"


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_plain(each)}" for key, each in value.items())
    if isinstance(value, float):
        return f"{value:g}"
    return json.dumps(value)[1:-1] if isinstance(value, str) else json.dumps(value)
