"""`mlagents-learn`'s command line, for every command that takes a config."""

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import Any

from tiltyard.config.flags import FLAGS, Flag, spelling

_GROUPS = {
    "checkpoint_settings": "results",
    "env_settings": "environment",
    "engine_settings": "Unity engine",
    "experiment_settings": "several runs",
}


def add_train_flags(parser: ArgumentParser) -> None:
    """Add the optional config file and the flags that override it."""
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML or JSON config file")
    groups = {key: parser.add_argument_group(title) for key, title in _GROUPS.items()}
    other = parser.add_argument_group("training")
    for flag in FLAGS.values():
        group = groups.get(flag.keys[0], other) if flag.keys else other
        group.add_argument(spelling(flag.name), help=flag.help or SUPPRESS, **_options(flag))
        for prefix in _contested_prefixes(flag):
            group.add_argument(prefix, help=SUPPRESS, **_options(flag))


def borrow_flag(add: Callable[..., object], name: str, meaning: str | None = None) -> None:
    """Give another command one of training's flags. `add` is its `add_argument`."""
    add(spelling(name), help=meaning or FLAGS[name].help, **_options(FLAGS[name]))


def add_results_dir(parser: ArgumentParser) -> None:
    """For a command that reads runs, and loads no settings."""
    parser.add_argument(
        "--results-dir", default="results", metavar="FOLDER", help="where ids are looked up"
    )


def typed_flags(args: Namespace) -> dict[str, Any]:
    """The flags that were typed, even at their default values, as `load_settings` takes them."""
    return {name: value for name in FLAGS if (value := getattr(args, name, None)) is not None}


def _options(flag: Flag) -> dict[str, Any]:
    if flag.kind is bool:
        return {"dest": flag.name, "action": "store_true", "default": None}
    if flag.kind is list:
        return {"dest": flag.name, "nargs": REMAINDER}
    return {"dest": flag.name, "type": flag.kind, "metavar": flag.metavar}


def _contested_prefixes(flag: Flag) -> Iterator[str]:
    """Abbreviations that ML-Agents accepts, and that the flags it lacks would make ambiguous."""
    theirs = ["--help", *(spelling(name) for name, each in FLAGS.items() if each.in_mlagents)]
    others = [spelling(name) for name, each in FLAGS.items() if not each.in_mlagents]
    option = spelling(flag.name)
    for prefix in (option[:length] for length in range(len("--x"), len(option))):
        matches = [each for each in theirs if each.startswith(prefix)]
        if matches == [option] and any(each.startswith(prefix) for each in others):
            yield prefix
