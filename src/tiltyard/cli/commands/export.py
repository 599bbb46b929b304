"""`tiltyard export`: write the model of a checkpoint, without training."""

from argparse import ArgumentParser, Namespace

import tiltyard
from tiltyard.cli.flags import borrow_flag, typed_flags


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="RUN_OR_CHECKPOINT", help="a .pt file, or a run's folder or id")
    add("-o", "--output", required=True, metavar="FILE", help="the .onnx file to write")
    add("--behavior", metavar="NAME", help="whose model, if there are several behaviors")
    add("--deterministic", action="store_true", help="always take the likeliest action")
    add(
        "--unity-package",
        metavar="VERSION",
        help="the com.unity.ml-agents that will run the model, if not the one that it trained with",
    )
    add("--force", action="store_true", help="overwrite FILE")
    borrow_flag(add, "results_dir")
    borrow_flag(add, "debug")
    add = parser.add_argument_group(
        "the game", "Only to ask it for its sensors and package, when the run does not say."
    ).add_argument
    add("--editor", action="store_true", help="ask the Editor")
    borrow_flag(add, "env", "ask a Unity build, game:NAME, gym:ID or pettingzoo:MODULE")
    for name in ("env_args", "no_graphics", "base_port", "timeout_wait"):
        borrow_flag(add, name)


def run(args: Namespace) -> int:
    chosen = {"behavior": args.behavior, "editor": args.editor, "unity_package": args.unity_package}
    tiltyard.export(args.checkpoint, args.output, **chosen, **typed_flags(args))
    return 0
