"""`tiltyard export`: write the model of a checkpoint, without training."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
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
    add = parser.add_argument_group("a weaker model").add_argument
    add(
        "--skill",
        type=float,
        metavar="SHARE",
        help="from 0 for random play to 1 for the run's model; with sides, the share of the "
        "points that it wins against that model",
    )
    add("--levels", type=int, metavar="N", help="write N models, evenly spaced up to the run's own")
    add = parser.add_argument_group(
        "the game",
        "For a smaller or weaker model, or to ask for its sensors and package. Default: the run's.",
    ).add_argument
    add(
        "--episodes",
        type=int,
        metavar="N",
        help="to score each model on (default: 100 for --shrink, and else up to 2000)",
    )
    add("--editor", action="store_true", help="ask the Editor")
    borrow_flag(add, "env", "ask a Unity build, game:NAME, gym:ID or pettingzoo:MODULE")
    for name in ("env_args", "no_graphics", "base_port", "timeout_wait", "num_envs", "seed"):
        borrow_flag(add, name)


def run(args: Namespace) -> int:
    chosen = {"behavior": args.behavior, "editor": args.editor, "unity_package": args.unity_package}
    chosen |= typed_flags(args)
    ways = [name for name in ("skill", "levels") if getattr(args, name) is not None]
    if len(ways) + args.shrink > 1:
        raise tiltyard.ConfigError("Give only one of --shrink, --skill and --levels.")
    if args.hidden_units is not None and not args.shrink:
        raise tiltyard.ConfigError("--hidden-units is for --shrink. Add that.")
    if args.episodes is not None:
        if not (ways or args.shrink):
            raise tiltyard.ConfigError("--episodes is for --shrink, --skill or --levels. Add one.")
        chosen["episodes"] = args.episodes
    paths = args.checkpoint, args.output
    if args.shrink:
        print(_comparison(tiltyard.shrink(*paths, hidden_units=args.hidden_units, **chosen)))
    elif ways:
        levels = [args.skill] if args.levels is None else args.levels
        print(_levels(tiltyard.export_levels(*paths, levels, **chosen)))
    else:
        tiltyard.export(*paths, **chosen)
    return 0


def _levels(levels: Sequence["tiltyard.Level"]) -> str:
    rows = [("", "Skill", "Measured", "95% interval", "Action changes", "The run's")]
    for each in levels:
        skills = (
            f"{each.skill:.2f}",
            f"{each.measured:.2f}",
            "{:.2f} to {:.2f}".format(*each.interval),
        )
        changes = f"{each.action_changes:.2f}", f"{each.original_action_changes:.2f}"
        rows.append((str(each.path), *skills, *changes))
    return aligned(rows)


def _comparison(models: Mapping[str, Mapping[str, Any]]) -> str:
    rows: list[tuple[str, ...]] = [
        ("", "Bytes", "Multiply-adds", "Microseconds", "Mean reward", "95% interval")
    ]
    for name, each in models.items():
        costs = (each[key] for key in ("bytes", "multiply_adds", "microseconds_per_decision"))
        cells = ("-" if cost is None else f"{cost:,}" for cost in costs)
        rows.append((name.title(), *cells, as_score(each["mean_reward"]), span(each["interval"])))
    return aligned(rows)
