"""`tiltyard check`: validate a config and print the settings that training would use."""

import json
import sys
from argparse import ArgumentParser, Namespace

from tiltyard.cli.flags import add_train_flags, typed_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of YAML")
    add_train_flags(parser)


def run(args: Namespace) -> int:
    from tiltyard.config.loading import (
        load_settings,  # here, so that --help needs no pydantic
        or_auto,
    )

    flags = typed_flags(args)
    settings = load_settings(or_auto(args.config, flags), **flags)
    text = json.dumps(settings.to_dict(), indent=2) + "\n" if args.json else settings.to_yaml()
    # As bytes, since Windows would encode a redirected stdout in a code page that may lack a name.
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "replace"))
    return 0
