"""What programs and config files can depend on, as facts about subjects.

`python -m tests.released.surface` prints all that the code offers. A release's file in this folder
has the same form, and keeps only the facts that its manual shows.

| Subject                   | Its facts                                                    |
|---------------------------|--------------------------------------------------------------|
| A module or a class       | Its names                                                    |
| `function()`              | `argument`, `argument=default`, `0:argument` for its place   |
| `$ command`               | `--flag`, `--flag=default`, `ARGUMENT`                       |
| `yaml section`            | `key`, `key=default`, `key:choice`                           |
"""

import argparse
import dis
import inspect
import json
import pkgutil
import textwrap
import tomllib
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Unpack, get_args, get_origin
from unittest.mock import patch

import mlagents_envs

ROOT = Path(__file__).parents[2]
PACKAGES = "tiltyard", "mlagents_envs"


def python_api():
    for module in map(import_module, ["tiltyard", "tiltyard.plugins", "tiltyard.wrappers"]):
        yield from _members(module.__name__, module, module.__all__)
    for each in pkgutil.walk_packages(mlagents_envs.__path__, "mlagents_envs."):
        members = inspect.getmembers(module := import_module(each.name))
        ours = [name for name, x in members if getattr(x, "__module__", "").startswith(PACKAGES)]
        yield from _members(each.name, module, ours)


def _members(path, owner, names):
    for name in names:
        yield path, name
        value = getattr(owner, name, None)
        if inspect.isfunction(value):
            yield from ((f"{path}.{name}()", each) for each in _arguments(value))
        elif inspect.isclass(value) and inspect.ismodule(owner):
            yield from _members(f"{path}.{name}", value, _attributes(value))


def _attributes(kind):
    """With those that only its instances have."""
    names = set()
    for owner in kind.__mro__:
        if owner.__module__.startswith(PACKAGES):
            names |= {*vars(owner), *inspect.get_annotations(owner)}
            if inspect.isfunction(constructor := vars(owner).get("__init__")):
                steps = dis.get_instructions(constructor)
                names |= {each.argval for each in steps if each.opname == "STORE_ATTR"}
    return {name for name in names if name[0] != "_" or name in ("__init__", "__getitem__")}


def _arguments(function):
    arguments = inspect.signature(function).parameters.values()
    for place, each in enumerate(each for each in arguments if each.name != "self"):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        yield stars or each.name
        if get_origin(each.annotation) is Unpack:
            yield from inspect.get_annotations(*get_args(each.annotation))
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{place}:{each.name}"
        if isinstance(each.default, int | float | str | tuple | None):
            yield f"{each.name}={each.default!r}"


def commands():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    for program, entry in scripts.items():
        yield "programs", program
        yield from _flags([program], _parser(entry, []))
    for name in _commands(_parser(scripts["tiltyard"], [])):
        yield "$ tiltyard", name
        yield from _flags(["tiltyard", name], _commands(_parser(scripts["tiltyard"], [name]))[name])


def _parser(entry, words):
    """The one that a program builds for these words. It runs no further."""

    def capture(parser, *_):
        raise LookupError(parser)

    with (
        patch.object(argparse.ArgumentParser, "parse_known_args", capture),
        patch("sys.argv", ["program", *words]),
    ):
        try:
            pkgutil.resolve_name(entry)()
        except LookupError as found:
            return found.args[0]


def _commands(parser):
    return parser._subparsers._group_actions[0].choices


def _flags(words, parser):
    command = " ".join(["$", *words])
    for action in parser._actions:
        for flag in action.option_strings or ["ARGUMENT"]:
            yield command, flag
            if type(action.default) in (int, float, str) and action.nargs != 0:
                yield command, f"{flag}={action.default}".replace(" ", "_")


def yaml_keys():
    """From the schema, which another test holds equal to the code."""
    schema = json.loads((ROOT / "docs" / "config.schema.json").read_text("utf-8"))

    def forms(node):
        yield node
        if "$ref" in node:
            yield from forms(schema["definitions"][node["$ref"].rpartition("/")[2]])
        inner = [node.get("items"), node.get("additionalProperties")]
        for each in [*inner, *node.get("anyOf", ()), *node.get("allOf", ())]:
            if isinstance(each, dict):
                yield from forms(each)

    def keys(node, path):
        for form in forms(node):
            for key, child in form.get("properties", {}).items():
                yield from ((f"yaml {path[1:]}".strip(), each) for each in facts(key, child))
                yield from keys(child, f"{path}.{key}")
            if "if" in form:  # the trainer's or the sampler's type chooses a section
                (chooser,) = form["if"]["properties"].values()
                ((key, child),) = form["then"]["properties"].items()
                yield from keys(child, f"{path}.{key}({chooser['enum'][0]})")

    def facts(key, node):
        yield key
        if "default" in node:
            yield f"{key}={json.dumps(node['default'], separators=',:')}"
        for form in forms(node):
            choices = form.get("enum", [form.get("const")])
            yield from (f"{key}:{each}" for each in choices if isinstance(each, str))

    return keys(schema, "")


def surface():
    return {*python_api(), *commands(), *yaml_keys()}


def read(path):
    lines = [line for line in path.read_text("utf-8").splitlines() if line and line[0] != "#"]
    rows = (line.split(" | ") for line in lines)
    return {(subject, fact) for subject, facts in rows for fact in facts.split()}


def text(pairs):
    subjects, lines = defaultdict(list), []
    for subject, fact in sorted(pairs):
        subjects[subject].append(fact)
    for subject, facts in subjects.items():
        width = max(97 - len(subject), 40)
        rows = textwrap.wrap(" ".join(facts), width, break_long_words=False, break_on_hyphens=False)
        lines += [f"{subject} | {row}" for row in rows]
    return "\n".join(lines)


if __name__ == "__main__":
    print(text(surface()))
