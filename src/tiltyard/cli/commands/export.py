"""`tiltyard export`: write the model of a checkpoint, without training."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

import tiltyard
from tiltyard.cli.flags import borrow_flag, typed_flags
from tiltyard.experiments.wording import aligned, as_score, span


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
    add = parser.add_argument_group("a smaller model").add_argument
    add("--shrink", action="store_true", help="teach a smaller network in the game, and compare")
    add("--hidden-units", type=int, metavar="N", help="its width (default: the least that will do)")
    add("--episodes", type=int, metavar="N", help="to score each model on (default: 100)")
    add = parser.add_argument_group(
        "the game", "For --shrink, or to ask for its sensors and package, if not the run's own."
    ).add_argument
    add("--editor", action="store_true", help="ask the Editor")
    borrow_flag(add, "env", "ask a Unity build, game:NAME, gym:ID or pettingzoo:MODULE")
    for name in ("env_args", "no_graphics", "base_port", "timeout_wait", "num_envs", "seed"):
        borrow_flag(add, name)


def run(args: Namespace) -> int:
    chosen = {"behavior": args.behavior, "editor": args.editor, "unity_package": args.unity_package}
    own = {k: v for k in ("hidden_units", "episodes") if (v := getattr(args, k)) is not None}
    if args.shrink:
        found = tiltyard.shrink(args.checkpoint, args.output, **chosen, **own, **typed_flags(args))
        print(_comparison(found))
    elif own:
        raise tiltyard.ConfigError("--hidden-units and --episodes are for --shrink. Add that.")
    else:
        tiltyard.export(args.checkpoint, args.output, **chosen, **typed_flags(args))
    return 0


def _comparison(models: Mapping[str, Mapping[str, Any]]) -> str:
    rows: list[tuple[str, ...]] = [
        ("", "Bytes", "Multiply-adds", "Microseconds", "Mean reward", "95% interval")
    ]
    for name, each in models.items():
        costs = (each[key] for key in ("bytes", "multiply_adds", "microseconds_per_decision"))
        cells = ("-" if cost is None else f"{cost:,}" for cost in costs)
        rows.append((name.title(), *cells, as_score(each["mean_reward"]), span(each["interval"])))
    return aligned(rows)
