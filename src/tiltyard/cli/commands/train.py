"""`tiltyard train`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tiltyard.cli.flags import add_train_flags, typed_flags
from tiltyard.console import console

if TYPE_CHECKING:
    from tiltyard.config.sections.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    add_train_flags(parser)


def run(args: Namespace, *, auto: bool = True) -> int:
    """Without a config, every behavior gets `auto`, or else PPO's defaults."""
    from tiltyard.config.loading import load_settings, or_auto

    flags = typed_flags(args)
    with console(bool(args.debug)):
        settings = load_settings(or_auto(args.config, flags) if auto else args.config, **flags)
    return train(settings)


def train(settings: "Settings") -> int:
    """`tiltyard.train` or `tiltyard.train_many`, whichever the settings ask for."""
    if settings.experiment_settings.num_runs > 1:
        from tiltyard.experiments.seeds import train_seeds

        return int(bool(train_seeds(settings).errors))

    from tiltyard.training.launch import train_one

    # Only here, since a program's game may be registered in its process, or share its state.
    train_one(settings, may_add_workers=True)
    return 0
