"""`grimagents`: train with the flags that a JSON file holds."""

import logging
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from tiltyard.cli.flags import add_train_flags, typed_flags
from tiltyard.cli.grim import wrapper
from tiltyard.cli.grim.arguments import OPPOSITES, own_parser, parse, wrapper_command
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.console import printable, quoted

logger = logging.getLogger(__name__)

_OVERRIDES = ("env", "run_id", "base_port", "num_envs", "lesson", "sampler")


@guarding_output
def main(argv: Sequence[str] | None = None) -> int:
    parser, argv = _parser(), sys.argv[1:] if argv is None else argv
    args = parse(parser, argv)
    args.flags = typed_flags(args) | args.flags
    if not argv:
        parser.print_help()
        return 0
    if args.list:
        add_train_flags(trainer := ArgumentParser(prog="tiltyard train"))
        trainer.print_help()
        return 0
    if (args.edit_config, args.edit_trainer_config, args.edit_curriculum) != (None, None, None):
        return run_command(_edit, args)
    if args.tensorboard_start:
        return run_command(_start_tensorboard, args)
    if args.config is None:
        parser.error("a JSON config file is required. --edit-config FILE makes one")
    return run_command(_train, args)


def _parser() -> ArgumentParser:
    parser = own_parser("grimagents", "Train with the flags that a JSON file holds.")
    add = parser.add_argument
    add("--list", "-l", action="store_true", help="show the trainer's flags")
    add("--edit-config", metavar="FILE", help="open a grimagents file, creating it if need be")
    add("--edit-trainer-config", metavar="FILE", help="the same for a trainer config")
    add("--edit-curriculum", metavar="FILE", help="the same for an old --curriculum file")
    add("--tensorboard-start", "-s", action="store_true", help="serve TensorBoard to this machine")
    add("--dry-run", "-n", action="store_true", help="print the command, and run nothing")
    add("--new-window", action="store_true", help=SUPPRESS)

    group = parser.add_argument_group("in place of the JSON file's")
    group.add_argument("--trainer-config", metavar="FILE", help="the trainer's YAML")
    for flag in (FLAGS[name] for name in _OVERRIDES):
        text = flag.help.partition(" (default")[0] or SUPPRESS
        group.add_argument(spelling(flag.name), type=flag.kind, metavar=flag.metavar, help=text)
    for name, *short in (("resume", "-r"), ("inference",)):
        text = FLAGS[name].help
        group.add_argument(spelling(name), *short, action="store_true", default=None, help=text)
    for name in OPPOSITES:
        pair = group.add_mutually_exclusive_group()
        pair.add_argument(spelling(name), action="store_true", default=None, help=FLAGS[name].help)
        pair.add_argument(OPPOSITES[name], dest=name, action="store_false", default=None)
    return parser


def _edit(args: Namespace) -> int:
    from tiltyard.cli.grim import editing

    if args.edit_config is not None:
        editing.edit_options(args.edit_config)
    elif args.edit_trainer_config is not None:
        editing.edit_trainer_config(args.edit_trainer_config)
    else:
        editing.edit_curriculum(args.edit_curriculum)
    return 0


def _start_tensorboard(args: Namespace) -> int:
    folder = args.flags.get("results_dir", "results")
    program = [sys.executable, "-P", "-m", "tensorboard.main"]
    command = [*program, f"--logdir={folder}", "--host=127.0.0.1"]
    return _show(command) if args.dry_run else int(subprocess.run(command).returncode != 0)


def _train(args: Namespace) -> int:
    from tiltyard.cli.grim.records import remember
    from tiltyard.config.legacy.grimagents import read_options

    options = read_options(Path(args.config), args.flags, args.trainer_config)
    args.debug = options.flags.get("debug")
    command = wrapper_command(options.trainer_config, options.flags)
    if args.dry_run:
        return _show(command)
    if args.new_window:
        logger.warning("--new-window is ignored: training stays in this one.")
    remember(command)
    return wrapper.train(options)


def _show(command: Sequence[str]) -> int:

    print(printable(quoted(command)))
    return 0
