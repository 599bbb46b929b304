"""What programs and config files can depend on, as lines of text.

Each release stores its lines in this folder: `python -m tests.released.surface > VERSION.txt`.
"""

import argparse
import dataclasses
import inspect
import json
import tomllib
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import tiltyard
from tiltyard.cli.main import main

ROOT = Path(tiltyard.__file__).parents[2]


def python_api():
    for package in map(import_module, ["tiltyard", "tiltyard.plugins", "tiltyard.wrappers"]):
        for name in package.__all__:
            yield from _members(f"{package.__name__}.{name}", getattr(package, name))


def _members(path, value):
    yield path
    if inspect.isclass(value):
        owners = [each for each in value.__mro__ if each.__module__.startswith("tiltyard")]
        for name in {name for owner in owners for name in vars(owner)}:
            if name in ("__init__", "__len__", "__getitem__") or not name.startswith("_"):
                yield from _members(f"{path}.{name}", inspect.getattr_static(value, name))
        for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
            yield f"{path}.{field.name}"
    elif inspect.isfunction(value) and not path.endswith("Toolkit.__init__"):  # only we call that
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            yield f"{path}({each.name})"
            if each.kind == each.POSITIONAL_OR_KEYWORD:
                yield f"{path}({each.name} is argument {place})"
            if isinstance(each.default, int | float | str | tuple | None):
                yield f"{path}({each.name}={each.default!r})"


def commands():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield from (f"program {name}" for name in project["scripts"])
    for name in _subcommands("train"):
        for action in _subcommands(name)[name]._actions:
            yield from (f"tiltyard {name} {each}" for each in action.option_strings or ["ARGUMENT"])


def _subcommands(name):
    def capture(parser, words):
        raise LookupError(parser._subparsers._group_actions[0].choices)

    try:
        with patch.object(argparse.ArgumentParser, "parse_args", capture):
            main([name])
    except LookupError as found:
        return found.args[0]


def yaml_keys():
    """From the schema, which another test holds equal to the code."""
    schema = json.loads((ROOT / "docs" / "config.schema.json").read_text("utf-8"))
    yield from _keys(schema, "yaml ", schema["definitions"])


def _keys(node, path, definitions):
    if isinstance(node, list):
        for each in node:
            yield from _keys(each, path, definitions)
    elif isinstance(node, dict):
        if "$ref" in node:
            yield from _keys(definitions[node["$ref"].rpartition("/")[2]], path, definitions)
        for key, child in node.get("properties", {}).items():
            yield path + key
            yield from _keys(child, f"{path}{key}.", definitions)
        for key in ("anyOf", "allOf", "then", "else", "items", "additionalProperties"):
            yield from _keys(node.get(key), path, definitions)


def defaults():
    for kind in ("ppo", "poca", "sac"):
        yield from _values(tiltyard.check({"behaviors": {"B": {"trainer_type": kind}}}), f"{kind} ")


def _values(data, path):
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _values(value, f"{path}{key}.")
        else:
            yield f"default for {path}{key} = {value}"


def surface():
    return sorted({*python_api(), *commands(), *yaml_keys(), *defaults()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
