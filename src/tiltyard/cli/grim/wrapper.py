"""`grimwrapper`: train, with the time remaining after each summary and a few closing lines."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tiltyard.cli.flags import typed_flags
from tiltyard.cli.grim.arguments import add_trainer_flags, wrapper_command
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command
from tiltyard.console import console, quoted

if TYPE_CHECKING:
    from tiltyard.config.legacy.grimagents import Options
    from tiltyard.config.sections.settings import Settings

logger = logging.getLogger(__name__)


@guarding_output
def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="grimwrapper",
        usage="%(prog)s [--run-id ID] [--export-path DIR] TRAINER.yaml [trainer flags]",
        description="Train, and say how long it will take.",
    )
    add_trainer_flags(parser)
    args = parser.parse_args(argv)
    if args.config is None:
        parser.error("a trainer config file is required")
    return run_command(_run, args)


def train(options: "Options") -> int:
    from tiltyard.cli.grim.records import keeping_log
    from tiltyard.training.start.filling_in import with_timestamp

    flags = dict(options.flags)
    with console(bool(flags.get("debug"))), keeping_log(flags.pop("log_filename", None)):
        logger.info("%s", quoted(wrapper_command(options.trainer_config, options.flags)))
        return _train_with_output(with_timestamp(replace(options, flags=flags).draft().resolve()))


def _run(args: Namespace) -> int:
    from tiltyard.config.legacy.grimagents import Options

    return train(Options(args.config, typed_flags(args)))


def _train_with_output(settings: "Settings") -> int:
    from tiltyard.cli.commands import train as train_command
    from tiltyard.cli.grim.extra_output import ExtraOutput
    from tiltyard.training.launch import train_one

    output, status, is_finished = ExtraOutput(settings), 1, True
    try:
        if settings.experiment_settings.num_runs > 1:  # which have an estimate and a table already
            status = train_command.train(settings)
        else:
            result = train_one(settings, on_progress=output.on_progress)
            output.results = list(result.behaviors.values())
            status, is_finished = 0, result.finished
    except KeyboardInterrupt:
        status, is_finished = 0, False
        raise
    finally:
        output.close(status, is_finished=is_finished)
    return status
