"""Reading the tools' command lines, and writing grimwrapper's."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from tiltyard.cli.flags import add_train_flags, typed_flags
from tiltyard.config.flags import spelling

# The switches that can be turned off as well as on.
OPPOSITES = {
    "no_graphics": "--graphics",
    "timestamp": "--no-timestamp",
    "multi_gpu": "--no-multi-gpu",
}
_MASK = "\0"  # which no real argument holds


def own_parser(name: str, description: str) -> ArgumentParser:
    # An abbreviation would take the trainer's --train for --trainer-config.
    return ArgumentParser(
        prog=name,
        usage="%(prog)s [flags] CONFIG.json [trainer flags]",
        description=description,
        epilog="`grimagents --list` shows the trainer's flags. They override the JSON file's.",
        allow_abbrev=False,
    )


def add_trainer_flags(parser: ArgumentParser) -> None:
    add_train_flags(parser)
    for name, opposite in OPPOSITES.items():
        text = f"undo the config's {spelling(name)}"
        parser.add_argument(opposite, dest=name, action="store_false", default=None, help=text)


def parse(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    """The parser's own flags wherever they stand, with `config` and the trainer's `flags`."""
    words = list(argv)
    game = words.index("--env-args") if "--env-args" in words else len(words)
    # A game's -nographics or -logFile is not our -n or -l.
    words[game:] = (_MASK + word if re.match("-[^-]", word) else word for word in words[game:])
    args, others = parser.parse_known_args(words)

    trainer = ArgumentParser(prog=parser.prog, usage=parser.usage, add_help=False)
    add_trainer_flags(trainer)
    rest = trainer.parse_args([word.removeprefix(_MASK) for word in others])
    args.config, args.flags, args.debug = rest.config, typed_flags(rest), rest.debug
    return args


def wrapper_command(trainer_config: str, flags: Mapping[str, Any]) -> list[str]:
    words = ["grimwrapper", trainer_config]
    for name in sorted(flags, key=lambda name: name == "env_args"):  # which takes all that follows
        flag, value = spelling(name), flags[name]
        if isinstance(value, bool):
            words.append(flag if value else OPPOSITES[name])
        elif isinstance(value, list):
            words += [flag, *value]
        else:
            words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return words
