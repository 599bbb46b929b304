"""`mlagents-learn`, for `python -m` and for scripts."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from mlagents.trainers._options import RunOptions
from tiltyard.cli.commands.train import train
from tiltyard.cli.flags import typed_flags
from tiltyard.cli.mlagents import learn_parser
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command
from tiltyard.config.loading import load_settings
from tiltyard.console import console
from tiltyard.errors import ConfigError
from tiltyard.system.installation import explain_missing_names
from tiltyard.version import __version__

# The parts of Unity's trainer that scripts import from here, or replace with their own.
_INTERNALS = frozenset(
    (
        *("EnvironmentParameterManager", "GlobalTrainingStatus", "StatsReporter", "parser"),
        *("SubprocessEnvManager", "TrainerController", "TrainerFactory", "UnityEnvironment"),
        *("create_environment_factory", "register_stats_writer_plugins", "torch_utils"),
        *("register_trainer_plugins", "setup_init_path", "validate_existing_directories"),
        *("write_run_options", "write_timing_tree", "write_training_status"),
        *("TRAINING_STATUS_FILE_NAME", "add_timer_metadata", "get_timer_tree", "logger"),
        *("BaseEnv", "SideChannel", "hierarchical_timer", "logging_util"),
    )
)
_INSTEAD = "Use tiltyard.train() with a callback or side_channels, or write a plug-in."


def get_version_string() -> str:
    return f"Tiltyard {__version__}"


def parse_command_line(argv: Sequence[str] | None = None) -> RunOptions:
    args = learn_parser().parse_args(argv)
    with console(bool(args.debug)):
        return RunOptions(load_settings(args.config, **typed_flags(args)))


def run_training(run_seed: int, options: RunOptions, num_areas: int | None = None) -> None:
    """After Ctrl-C it saves and returns, so that the script goes on."""
    if replaced := sorted(_INTERNALS & globals().keys()):
        raise ConfigError(
            f"The script replaces {', '.join(replaced)} in mlagents.trainers.learn, which "
            f"Tiltyard's trainer would never call. {_INSTEAD}"
        )
    with console(bool(options.debug)):
        settings = options.resolve()
    env = settings.env_settings
    settings = settings.replacing(
        "env_settings", seed=int(run_seed), num_areas=num_areas or env.num_areas
    )
    with suppress(KeyboardInterrupt):
        if status := train(settings):
            raise SystemExit(status)


def run_cli(options: RunOptions) -> None:
    run_training(options.env_settings.seed, options, options.env_settings.num_areas)


def main() -> None:
    """Scripts seldom pass on what it returns, so a failure exits."""
    if status := _command():
        raise SystemExit(status)


@guarding_output
def _command() -> int:
    def run(_: Namespace) -> int:
        run_cli(parse_command_line())
        return 0

    return run_command(run, learn_parser().parse_known_args()[0])


__getattr__ = explain_missing_names(__name__, _INTERNALS, _INSTEAD)

if __name__ == "__main__":
    main()
